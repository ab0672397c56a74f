"""Fit the two models that pairctx ships, and try its learners. None of this sees a held-out run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from pairctx.middleware import Compactor, Extract, Policy
from pairctx.middleware._compactor import engine_of
from pairctx.middleware._engine import Request
from pairctx.middleware._io import run as perform
from pairctx.offline import BoundaryLog, simulate, train_trigger, tune
from pairctx.offline._simulation import Measures, play
from pairctx.offline._train.learners import LEARNERS, as_data
from pairctx.offline._tune.examples import Examples, Watcher
from pairctx.offline._tune.learning import fitted
from pairctx.triggers import TokenBudget, features
from pairctx.triggers._features import ABOUT_THE_MOMENT, FEATURES
from pairctx.triggers._risk_model import FORMAT

from .sources import RunSet, Sources, read
from .yardstick import Run

LONG = [32_000, 48_000, 64_000]
PASSAGES_AT = {
    "long-claude": LONG,
    "long-codex": LONG,
    "optimisation": [20_000],
    "bug-fixing": [20_000],
    "mcp": [10_000],
}
# Much below these, the first request and the newest turn take the whole budget, and leave nothing to tune.
TUNED_AT = {"airline": [512], "optimisation": [8_000], "bug-fixing": [8_000], "mcp": [4_000]}
TRAINED_AT = {"airline": [1_024], "optimisation": [16_000], "bug-fixing": [16_000]}
STEPS_AHEAD = 20
SPANS = 4

Out = Annotated[Path, typer.Argument(help="Where to write the model.")]
Budgets = Annotated[list[int] | None, typer.Option(help="In place of each public set's own. It can be repeated.")]


def budgets_for(run_set: RunSet, given: list[int] | None, usual: dict[str, list[int]]) -> list[int]:
    if not given and run_set.name not in usual:
        raise SystemExit(f"{run_set.title}: give --budget")
    return given or usual[run_set.name]


def fit_passages(out: Out, sources: Sources, budget: Budgets = None):
    """Fit the score for passages, as in middleware/_literals/passages.json, with the learner that `tune` uses."""
    examples = Examples()
    runs = 0
    for run_set in map(read, sources):
        for run in run_set.for_fitting:
            for size in budgets_for(run_set, budget, PASSAGES_AT):
                watcher = Watcher.around(None)
                play(run.recorded, Policy(TokenBudget(size), Extract(), ranking=watcher))
                examples.add_passages(run.recorded.messages, runs, watcher)
            runs += 1
    ranking = fitted(examples, range(runs))
    if ranking is None:
        raise SystemExit("these runs go back to too few passages to fit a score")
    out.write_text(str(ranking))
    yield {"Runs": runs, "Passages": len(examples.labels), "Weights": len(ranking.weights)}


def fit_risk(out: Out, sources: Sources, budget: int = 64_000):
    """Fit the risk model, as in triggers/risk.json, with a learner of `train-trigger`.

    It gives the chance that five steps in a row, among the twenty after a forced boundary, have a stranded call.
    """
    runs = [run for source in sources for run in read(source).for_fitting]
    examples = [example for run in runs for example in forced_boundaries(run, budget)]
    harmful = np.array([stranded > span for _, stranded in examples for span in range(SPANS)])  # as if spread evenly
    if len(set(harmful)) < 2:
        raise SystemExit("it takes boundaries that strand calls, and some that do not: try another --budget")
    # The other features mostly say how far a run has gone, which is no reason to wait.
    rows = np.array([[row[name] * (name in ABOUT_THE_MOMENT) for name in FEATURES] for row, _ in examples])
    model = as_data("logistic", LEARNERS["logistic"]().fit(rows.repeat(SPANS, axis=0), harmful))
    about = {"label": "hindsight", "boundaries": len(examples)}
    out.write_text(str(model.model_copy(update={"format": FORMAT, "trained_on": about})))
    yield {"Runs": len(runs), "Boundaries": len(examples)}


def forced_boundaries(run: Run, budget: int) -> Iterator[tuple[dict[str, int], int]]:
    """Force a boundary at every other step and each request. Yield its features, and the calls that it stranded."""
    messages = run.conversation.messages
    engine = engine_of(Compactor(Extract(), trigger=TokenBudget(budget), on_error="raise"))
    for step, at in enumerate(run.replies[: -STEPS_AHEAD // 2]):
        is_tried = step % 2 == 0 or messages[at - 1].type == "human"
        if not is_tried or not budget * 1.05 < run.size(messages[:at]) < budget * 2.5:
            continue
        _, outcome = perform(engine.step(Request(transcript=messages[:at], cache_key=str(at))))
        if not outcome.boundary:
            continue
        measures = Measures(replace(run.conversation, times=()), run.count, run.needs)
        for later in run.replies[step : step + STEPS_AHEAD]:
            measures.add_request(later, [*outcome.messages, *messages[at:later]])
        yield features(outcome.boundary.signals), measures.score.stranded


def tuning(sources: Sources, budget: Budgets = None):
    """What `tune` gains over `Extract()` at a tight budget, by its own folds of tasks."""
    for run_set in map(read, sources):
        for size in budgets_for(run_set, budget, TUNED_AT):
            with TemporaryDirectory() as out:
                found = tune([run.recorded for run in run_set.for_fitting], Policy(TokenBudget(size), Extract()), out)
            row = {"Runs": run_set.title, "Tasks": found.tasks, "Budget": size}
            if found.held_out:
                row["Stranded calls"] = f"{found.start.stranded:,} to {found.held_out.stranded:,}"
                row["Cut"] = f"{found.loss_cut:.0%}"
                row["Lines lost"] = f"{found.start.lost_lines:,} to {found.held_out.lost_lines:,}"
                row["Cost"] = f"{found.extra_cost.value:+.1%}"
            yield row | {"Verdict": "Tuned" if found.changed else "The start is kept"}


def hindsight(sources: Sources, budget: Budgets = None):
    """Whether a risk trigger that is trained by hindsight beats a plain budget that costs no more."""
    for run_set in map(read, sources):
        conversations = [run.recorded for run in run_set.for_fitting]
        for size in budgets_for(run_set, budget, TRAINED_AT):
            with TemporaryDirectory() as folder, BoundaryLog(Path(folder) / "log.db") as log:
                log.import_from(conversations)
                simulate(conversations, Compactor(Extract(), trigger=TokenBudget(size), recorder=log))
                found = train_trigger(log, Path(folder) / "risk.json", label="hindsight")
            auroc, rival = found.figures["auroc"], found.same_cost
            yield {
                "Runs": run_set.title,
                "Budget": size,
                "Harmful boundaries": f"{found.harmful:,} of {found.boundaries:,}",
                "AUROC": auroc and f"{auroc.value:.2f} [{auroc.low:.2f}, {auroc.high:.2f}]",
                "Misses": rival and round(rival.misses),
                "Misses of a budget that costs no more": rival and round(rival.rival_misses),
            }


CASES = [fit_passages, fit_risk, tuning, hindsight]
