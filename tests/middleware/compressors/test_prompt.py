import pytest

from pairctx.middleware import Prompt, SettingsError

TEXT = str(Prompt.default())


def test_the_default_has_six_sections():
    titles = [title for level, title in Prompt.default().structure if level == 2]
    assert titles == [
        "Goal",
        "Constraints & Preferences",
        "Progress",
        "Key Decisions",
        "Next Steps",
        "Critical Context",
    ]
    assert Prompt.parse(TEXT) == Prompt.default()


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        "\n" + TEXT.replace("\n", " \n\n"),
        TEXT.replace("# First", "# FIRST"),
    ],
    ids=["CRLF", "byte-order mark", "blank lines", "case"],
)
def test_the_hash_does_not_depend_on_how_the_file_was_saved(tmp_path, saved):
    (tmp_path / "prompt.md").write_bytes(saved.encode())
    assert Prompt.load(tmp_path / "prompt.md").hash == Prompt.default().hash


def test_guidance_changes_the_hash_and_not_the_structure():
    edited = Prompt.parse(TEXT + "\nKeep `order_id`.\n\n```\n# not a heading\n```\n")
    assert edited.hash != Prompt.default().hash and edited.structure == Prompt.default().structure
    assert edited.fields == ("order_id",)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"Summarise this.", "starts with"),
        (TEXT.replace("format: 1", "format: 2").encode(), "format 2"),
        (TEXT.partition("## Goal")[0].encode(), "no sections"),
        (TEXT.replace("# Update", "# Updte").encode(), "'# Updte'"),
        (TEXT.replace("# Update", "## Update").encode(), "no instructions under '# Update'"),
        (TEXT.replace("# Sections", "# Sections\nlost").encode(), "belongs to no section"),
        (TEXT.encode("utf-16"), "UTF-8"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_its_cause(tmp_path, saved, cause):
    (tmp_path / "prompt.md").write_bytes(saved)
    with pytest.raises(SettingsError, match=f"prompt.md.*{cause}"):
        Prompt.load(tmp_path / "prompt.md")
