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


@pytest.mark.parametrize(
    "guidance",
    [
        "```order_id``` is needed.",
        "````\n```\n# code\n````",
        "~~~\n```\n## code\n~~~",
        "- ```sh\n  # code\n  ```",
        "- An item\n  ```\n# code\n```",
        "```\n# code\n``` and no more",
        "<example>\nA line\n---",
        "> ## quoted",
    ],
)
def test_guidance_neither_hides_a_heading_nor_makes_one(guidance):
    opening = "---\nformat: 1\n---\n# First\na\n# Update\nb\n# Sections"
    prompt = Prompt.parse(f"{opening}\n## Case\n{guidance}\n## Done\nAll.")
    assert prompt.structure == ((2, "Case"), (2, "Done")) and prompt.sections[0].guidance == guidance


def test_the_built_in_prompts_keep_their_hashes():
    assert [Prompt.builtin(name).hash for name in ("default", "detailed")] == ["ea0d92223d51", "1e8d01d3b68e"]
