"""Gather what a log or a run's folder holds, and render it."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from pairctx.middleware._content import clip, full_text
from pairctx.middleware._entries import as_message

from .._adapt import Adaptation, Evidence, gather
from .._episodes import Comparison, Score
from .._files import write_private
from .._jobs import read_json
from .._log import BoundaryLog
from .._replay import BURDEN, Effect, Replay, stored_replays
from .._train import FIGURES, Judgement

_MOST_OPENED = 250  # harmful boundaries with their messages; the rest have their evidence only
_LONGEST_MESSAGE = 3_000
_MOST_MESSAGES = 40


@dataclass(frozen=True)
class Harm:
    effect: Effect
    evidence: Evidence


def report(source: str | PathLike[str], out: str | PathLike[str]) -> None:
    """`source` is a log, or the folder of a run."""
    folder = Path(source) if Path(source).is_dir() else None
    if Path(out).resolve() == (folder / "log.db" if folder else Path(source)).resolve():
        raise ValueError(f"{out} is the log itself: write the report to another file")
    if folder and (folder / "comparison.json").exists():
        write_private(Path(out), _comparison_page(Comparison.model_validate(read_json(folder / "comparison.json"))))
        return
    adaptation = None
    if folder and (folder / "adaptation.json").exists():
        adaptation = Adaptation.model_validate(read_json(folder / "adaptation.json"))
    with BoundaryLog(folder / "log.db" if folder else source, create=False) as log:
        replays, arms = stored_replays(log), log.by_policy()
    if adaptation:
        replays = list(_of_the_run(replays, adaptation))
    known = {item.boundary: item for item in adaptation.evidence} if adaptation else {}
    sections = [_section(replay, known) for replay in replays]
    page = render(
        "report.html", adaptation=adaptation, diff=adaptation and _diff(adaptation), sections=sections, arms=arms
    )
    write_private(Path(out), page)


def training_page(judgement: Judgement) -> str:
    from .plots import training_plots

    return render("training.html", judgement=judgement, names=FIGURES, plots=training_plots(judgement))


def render(template: str, **values: Any) -> str:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    loader = FunctionLoader(lambda name: (files("pairctx.offline._report") / name).read_text("utf-8"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"turns": _turns, "figure": _figure}
    return environment.get_template(template).render(values)


def _comparison_page(comparison: Comparison) -> str:
    from .plots import reliability_plot

    series: dict[str, list[Score]] = {}
    for name, score in zip(comparison.series, comparison.policies, strict=True):
        series.setdefault(name, []).append(score)
    return render("comparison.html", comparison=comparison, plot=reliability_plot(series))


def _of_the_run(replays: list[Replay], adaptation: Adaptation) -> Iterable[Replay]:
    """Only the boundaries that it verified, without those that tape selection held out."""
    found = adaptation.verification
    harmful = {row["id"]: row["harmful"] for row in found.get("boundaries", [])}
    for replay in replays:
        if (replay.mode, replay.agent) == (found.get("mode"), found.get("agent")):
            effects = [effect for effect in replay.effects if effect.case.boundary.id in harmful]
            yield Replay(replay.mode, replay.agent, effects, [e for e in effects if harmful[e.case.boundary.id]])


def _section(replay: Replay, known: dict[str, Evidence]) -> dict[str, Any]:
    harmful = sorted(replay.harmful, key=lambda effect: -(effect.score or 0))
    runs: dict[str, list[Effect]] = {}
    for effect in replay.effects:
        runs.setdefault(effect.case.boundary.thread, []).append(effect)
    maps = [
        ("Hazard H", "reward lost", lambda e: e.hazard, 1),
        ("Burden B", "steps added", lambda e: e.burden, 2 * BURDEN),
    ]
    if replay.mode == "tape":
        maps = [("dU at k = 3", "wasted actions added", lambda e: e.short(), 2)]
    return {
        "replay": replay,
        "figures": replay.figures(),
        "runs": sorted(runs.values(), key=lambda run: -max(effect.score or 0 for effect in run)),
        "maps": maps,
        "harms": [Harm(effect, known.get(effect.case.boundary.id) or gather(effect)) for effect in harmful],
        "harmful": {effect.case.boundary.id for effect in harmful},
        "tokens": sum(work.row.tokens for effect in replay.effects for pair in effect.pairs for work in pair),
        "opened": _MOST_OPENED,
    }


def _diff(adaptation: Adaptation) -> list[tuple[str, str, tuple[str, ...]]]:
    """Each line of the diff with its kind, and the evidence of the rule that it is."""
    evidence = {f"+- {rule.text}": rule.evidence for rule in adaptation.rules}
    lines = list(difflib.unified_diff(adaptation.start.splitlines(), adaptation.prompt.splitlines(), n=4, lineterm=""))[
        2:
    ]
    kinds = {"+": "added", "-": "removed", "@": "gap"}
    return [(kinds.get(line[0], "same"), "" if line[0] == "@" else line[1:], evidence.get(line, ())) for line in lines]


def _turns(messages: Iterable[Any]) -> list[tuple[str, str]]:
    roles = {"human": "user", "ai": "assistant"}
    turns = [(roles.get(m.type, m.type), full_text(m)) for m in map(as_message, messages)]
    # The summary is what the reader has come for, and the system prompt is the same on both sides.
    turns = [
        (role, text if "<earlier_history>" in text else clip(text, 150 if role == "system" else _LONGEST_MESSAGE))
        for role, text in turns
    ]
    if (extra := len(turns) - _MOST_MESSAGES) > 0:
        turns[_MOST_MESSAGES // 2 : -_MOST_MESSAGES // 2] = [("note", f"{extra} messages are not shown.")]
    return turns


def _figure(value: float | None, form: str = ",.2f") -> str:
    return "n/a" if value is None else format(value, form)
