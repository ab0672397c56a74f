"""What an adaptation found, in plain words."""

from .._episodes import MENDING
from .pair import Adaptation

_UNCHANGED = "so the prompt is unchanged."


def verdict(result: Adaptation) -> str:
    found = result.verification
    if result.method != "pair":
        return _outcome(
            result, f"Tasks that passed with the full history and failed compressed: {len(result.contrasted)}."
        )
    if not found["boundaries"]:
        return f"There was no boundary to learn from, {_UNCHANGED} Try a smaller budget."
    if not found["scored"]:
        reasons = "; ".join(list(found["not_replayable"])[:3])
        return f"No boundary could be replayed ({reasons}), {_UNCHANGED} {MENDING}"
    if not found["harmful"]:
        return f"No harmful boundary was found among {found['scored']}, {_UNCHANGED}"
    return _outcome(result, f"{found['harmful']} of {found['scored']} boundaries were retained as harmful.")


def _outcome(result: Adaptation, harm: str) -> str:
    if any(entrant.figures.get("fallbacks") for entrant in result.selection):
        harm += " Some summaries in selection were unusable, and Extract() stood in for them."
    if not result.changed:
        if result.selection:
            return f"{harm} No candidate beat the start, {_UNCHANGED}"
        why = f" The first was refused because {result.refused[0]}." if result.refused else ""
        return f"{harm} No valid candidate was found, {_UNCHANGED}{why}"
    if result.mode == "tape":
        before, after = (result.selection[at].figures["dU3"] for at in (0, result.winner))
        return (
            f"{harm} On held-out threads the new prompt took dU from {before:.2f} to {after:.2f}. Tape has no reward, "
            "and those threads also chose the winner, so this is weaker evidence than a live run: try it as a canary."
        )
    if not result.evaluation:
        return f"{harm} A candidate won selection, but the suite has no test tasks to evaluate it on."
    start, winner = result.evaluation
    gap = winner.against_first["pass_hat"]
    idle = f" Doing nothing passes {len(result.idle_passes)} of those tasks." if result.idle_passes else ""
    judgement = "which is within noise" if gap.is_noise else "a gain" if gap.mean > 0 else "a loss: do not deploy it"
    return (
        f"{harm} On {winner.tasks} held-out tasks the new prompt took Pass^{winner.runs} from {start.pass_hat[-1]:.2f} "
        f"to {winner.pass_hat[-1]:.2f} (difference {gap.interval[0]:+.2f} to {gap.interval[1]:+.2f}, "
        f"p = {gap.p:.3f}), {judgement}.{idle}"
    )
