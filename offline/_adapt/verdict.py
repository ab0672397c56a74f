"""What an adaptation found, in plain words."""

from .._episodes import MENDING
from .adaptation import Adaptation

_UNCHANGED = "so the prompt is unchanged."
_MOST_REASONS = 3


def verdict(result: Adaptation) -> str:
    """Say what harm was found, and what came of the attempt to prevent it."""
    if result.method != "pair":
        harm = f"Tasks that passed with the full history and failed compressed: {len(result.contrasted)}."
        return f"{harm} {_outcome(result)}"

    found = result.verification
    if not found["boundaries"]:
        return f"There was no boundary to learn from, {_UNCHANGED} Try a smaller budget."
    if not found["scored"]:
        reasons = "; ".join(list(found["not_replayable"])[:_MOST_REASONS])
        return f"No boundary could be replayed ({reasons}), {_UNCHANGED} {MENDING}"
    if not found["harmful"]:
        return f"No harmful boundary was found among {found['scored']}, {_UNCHANGED}"
    return f"{found['harmful']} of {found['scored']} boundaries were retained as harmful. {_outcome(result)}"


def _outcome(result: Adaptation) -> str:
    sentences = []
    if any(entrant.figures.get("fallbacks") for entrant in result.selection):
        sentences.append("Some summaries in selection were unusable, and Extract() stood in for them.")
    if not result.changed:
        sentences.append(_why_unchanged(result))
    elif result.mode == "tape":
        sentences.append(_on_tape(result))
    elif result.evaluation:
        sentences.append(_on_test_tasks(result))
    else:
        sentences.append("A candidate won selection, but the suite has no test tasks to evaluate it on.")
    return " ".join(sentences)


def _why_unchanged(result: Adaptation) -> str:
    if result.selection:
        return f"No candidate beat the start, {_UNCHANGED}"
    text = f"No valid candidate was found, {_UNCHANGED}"
    if result.refused:
        text += f" The first was refused because {result.refused[0]}."
    return text


def _on_tape(result: Adaptation) -> str:
    before = result.selection[0].figures["dU3"]
    after = result.selection[result.winner].figures["dU3"]
    return (
        f"On held-out threads the new prompt took dU from {before:.2f} to {after:.2f}. Tape has no reward, "
        "and those threads also chose the winner, so this is weaker evidence than a live run: try it as a canary."
    )


def _on_test_tasks(result: Adaptation) -> str:
    start, winner = result.evaluation
    gap = winner.against_first["pass_hat"]
    if gap.is_noise:
        judgement = "which is within noise"
    elif gap.mean > 0:
        judgement = "a gain"
    else:
        judgement = "a loss: do not deploy it"
    low, high = gap.interval
    text = (
        f"On {winner.tasks} held-out tasks the new prompt took Pass^{winner.runs} from {start.pass_hat[-1]:.2f} "
        f"to {winner.pass_hat[-1]:.2f} (difference {low:+.2f} to {high:+.2f}, p = {gap.p:.3f}), {judgement}."
    )
    if result.idle_passes:
        text += f" Doing nothing passes {len(result.idle_passes)} of those tasks."
    return text
