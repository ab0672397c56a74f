import pytest

from pairctx.middleware import Policy, Prompt, Summarize
from pairctx.offline import adapt
from support import Model, summary, text
from support.suites import COLOURS, POLICY, Painting


def rewritten(guidance):
    return f"```markdown\n# First\nSummarise.\n# Update\nSummarise.\n# Sections\n## Notes\n{guidance}\n```\nMore?"


def acon(tmp_path, rewrite, **options):
    def summarising(request):
        shown, _, instructions = text(request).rpartition("</history>")
        colours = [colour for colour in COLOURS if colour in shown and "shade" in instructions]
        return summary(" ".join(["\n## Notes\n", *colours, "padding " * 30 * ("briefly" not in instructions)]))

    model = Model(
        default=lambda request: rewrite(text(request)) if "whole new prompt" in text(request) else "It lost the shade."
    )
    policy = Policy(POLICY.trigger, Summarize(Model(default=summarising)))
    options |= {"runs": 1, "accept": "winner"}
    return adapt(policy, tmp_path, suite=Painting(train=1, test=1), optimiser=model, **options), model


def test_acon_contrasts_whole_runs_and_may_change_the_structure(tmp_path):
    result, model = acon(tmp_path, lambda request: rewritten("Keep the shade."), method="acon-ut")
    assert Prompt.parse(result.prompt).structure == ((2, "Notes"),) and result.evaluation[1].accuracy == 1
    assert result.prompt.endswith("Keep the shade.\n")
    assert "Run with the full history" in text(model.requests[0]) and "verify" not in result.tokens


def test_locked_acon_may_not(tmp_path):
    result, _ = acon(tmp_path, lambda request: rewritten("Keep the shade."), method="acon-ut", lock=True)
    assert not result.changed and "locked" in result.refused[0]


def test_acon_utco_then_shortens(tmp_path):
    def rewrite(request):
        return rewritten("Keep the shade" + ", briefly" * ("get shorter" in request))

    result, _ = acon(tmp_path, rewrite, method="acon-utco")
    assert "briefly" in result.prompt and result.selection[result.winner].name == "shortened 1"
    assert result.evaluation[1].accuracy == 1 and "briefly" in (tmp_path / "prompt.md").read_text()


def test_acon_needs_a_model(tmp_path):
    with pytest.raises(ValueError, match="needs a suite and a model"):
        adapt(POLICY, tmp_path, suite=Painting(), method="acon-ut")
