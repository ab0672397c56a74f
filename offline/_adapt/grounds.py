"""Where adaptation gets its boundaries and tries its candidates: a suite, or a log's own record."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any

from langchain_core.messages import SystemMessage

from pairctx.middleware import Compactor, Policy
from pairctx.middleware._compactor import engine_of
from pairctx.middleware._compressors import last_link
from pairctx.middleware._engine import Request
from pairctx.middleware._io import run
from pairctx.middleware._view import Frame, with_other_block
from pairctx.triggers import TokenBudget

from .._episodes import NO_TIMEOUT, Score, patient_hooks, run_episodes, score, tasks_of
from .._errors import Stopped
from .._jobs import Job, Lab, Meter
from .._log import Encoder, Selection
from .._replay import ROUNDS, Case, Effect, Live, Tape, cases_of, draw

SELECTION_TASKS = 12
_HOLD_OUT_ONE_IN = 3
_RANK_DIGITS = 9


@dataclass(frozen=True)
class Trial:
    """How a candidate did in selection."""

    rank: tuple[float, ...]
    """Lower is better."""
    figures: dict[str, float]


@dataclass
class SuiteGround:
    """Tries out a candidate by running the suite's tasks from end to end."""

    lab: Lab
    replayer: Live
    from_log: bool
    """Whether the boundaries are in the log already, so that no run is needed to collect them."""
    runs: int
    """How often each test task is run in evaluation."""
    tasks: Sequence[str] = ()
    """The tasks for selection, which are those that had the most boundaries. `collect` sets them."""
    prefers_short: bool = False
    """Whether tokens break a tie. Without that, a step that only shortens could never win."""

    def collect(self, start: Policy) -> list[Case]:
        """Return the boundaries to learn from, which are all but those of tasks kept for the test."""
        suite = self.replayer.suite
        train = tasks_of(suite, "train")
        test_only = set(tasks_of(suite, "test")) - set(train)
        if self.from_log:
            selection = Selection()
        else:
            (runs,) = run_episodes(self.lab, "collect", suite, [start], train, record=True)
            selection = Selection([run.thread for run in runs])
        cases = [case for case in cases_of(self.lab.log.boundaries(selection)) if case.task not in test_only]
        boundaries = Counter(case.task for case in cases)
        self.tasks = sorted(train, key=lambda task: -boundaries[task])[:SELECTION_TASKS]
        return shaped_by_prompt(cases)

    def try_out(self, policies: Sequence[Policy]) -> list[Trial]:
        """Run each policy once on the selection tasks. The best pass rate wins, then the fewest steps."""
        results = run_episodes(self.lab, "select", self.replayer.suite, policies, self.tasks)
        return [self._trial(scored) for scored in score(policies, results, runs=1)]

    def evaluate(self, policies: Sequence[Policy]) -> list[Score]:
        """Score each policy on the test tasks, if the suite has any."""
        suite = self.replayer.suite
        tasks = tasks_of(suite, "test")
        if not tasks:
            return []
        results = run_episodes(self.lab, "evaluate", suite, policies, tasks, self.runs)
        return score(policies, results, self.runs)

    def _trial(self, scored: Score) -> Trial:
        tie_break = scored.total_tokens if self.prefers_short else 0
        return Trial(
            rank=(-scored.accuracy, scored.steps, tie_break),
            figures={
                "tasks": scored.tasks,
                "pass_rate": scored.accuracy,
                "steps": scored.steps,
                "tokens": scored.total_tokens,
                "fallbacks": scored.fallbacks,
            },
        )


@dataclass
class TapeGround:
    """Tries out a candidate on held-out threads of the log, by writing their summaries again and replaying on tape."""

    lab: Lab
    replayer: Tape
    seed: int

    def collect(self, start: Policy) -> list[Case]:
        """Return the boundaries to learn from, and hold others out for selection."""
        cases = shaped_by_prompt(cases_of(self.lab.log.boundaries()))
        learning, self.held_out = split_cases(cases, self.seed)
        return learning

    def try_out(self, policies: Sequence[Policy]) -> list[Trial]:
        """Replay the held-out boundaries under each policy. Only those that every policy could replay count."""
        replays = [self._effects_under(policy) for policy in policies]
        common = list(replays[0])
        for effects in replays:
            common = [boundary for boundary in common if boundary in effects]
        if not common:
            raise Stopped("no held-out boundary could be replayed under every candidate; run again to resume")
        trials = []
        for effects in replays:
            trials.append(self._trial([effects[boundary] for boundary in common]))
        return trials

    def evaluate(self, policies: Sequence[Policy]) -> list[Score]:
        """Tape has no reward, so there is nothing to evaluate on."""
        return []

    def _trial(self, effects: Sequence[Effect]) -> Trial:
        """The lowest dU wins. A turn to the user counts as one wasted action, or giving up would win."""
        wasted = fmean(effect.short() or 0 for effect in effects)
        turned = fmean(effect.turned_to_user or 0 for effect in effects)
        return Trial(
            rank=(round(wasted + turned, _RANK_DIGITS),),
            figures={"boundaries": len(effects), "dU3": wasted, "turned_to_user": turned},
        )

    def _effects_under(self, policy: Policy) -> dict[str, Effect]:
        """Return the effect of each held-out boundary that could be replayed, by its id."""
        effects = draw(self.lab, "select", self.replayer, self._recompressed(policy), ROUNDS)
        return {effect.case.boundary.id: effect for effect in effects if effect.pairs}

    def _recompressed(self, policy: Policy) -> list[Case]:
        """Return the held-out boundaries, each with the summary that this policy writes for it."""
        threads = [list(group) for _, group in groupby(self.held_out, key=lambda case: case.boundary.thread)]
        about = {"job": "recompression", "policy_hash": policy.hash}
        jobs = [Job(cases[0].boundary.thread, about, partial(_recompress, policy, cases)) for cases in threads]
        recompressed = []
        for cases, piece in zip(threads, self.lab.run("select", jobs), strict=True):
            if piece.row.status != "done":
                continue
            summaries = piece.row.result["summaries"]
            for number, case in enumerate(cases):
                recompressed.append(_with_summary(case, summaries[number]))
        return recompressed


Ground = SuiteGround | TapeGround


def split_cases(cases: Sequence[Case], seed: int) -> tuple[list[Case], list[Case]]:
    """Return the cases to learn from, and those held out.

    A third of the tasks are drawn, and up to 12 of their threads are held out: those with the most boundaries.
    """
    tasks = sorted({case.task for case in cases if case.boundary.tools})
    if cases and len(tasks) < 2:
        raise ValueError(
            "adapting on tape needs boundaries with tool schemas from at least two tasks or threads, to hold one out; "
            f"the log has them from {len(tasks)}"
        )
    if not cases:
        return [], []
    count = max(1, len(tasks) // _HOLD_OUT_ONE_IN)
    drawn_tasks = set(random.Random(seed).sample(tasks, count))
    boundaries = Counter(case.boundary.thread for case in cases if case.task in drawn_tasks)
    threads = {thread for thread, _ in boundaries.most_common(SELECTION_TASKS)}

    held_out = [case for case in cases if case.boundary.thread in threads]
    held_out_tasks = {case.task for case in held_out}
    learning = [case for case in cases if case.task not in held_out_tasks]
    return learning, held_out


def _recompress(
    policy: Policy, cases: Sequence[Case], meter: Meter, encoder: Encoder
) -> tuple[dict[str, Any], list[Any]]:
    """Write the thread's summaries again under this policy's compressor, at the logged points and budgets."""
    engine = engine_of(Compactor(policy=policy, timeout=NO_TIMEOUT))
    states: dict[str, Any] = {}
    summaries = []
    for case in cases:
        boundary = case.boundary
        budget = TokenBudget(boundary.budget or boundary.tokens_before)
        request = Request(
            transcript=case.history,
            saved=_latest_state(case, states),
            frame=Frame([SystemMessage(text) for text in boundary.system], boundary.tools),
            cache_key=boundary.id,
            override=replace(policy, trigger=budget, compressor=last_link(policy.compressor), canary=None),
            focus="",
        )
        _, outcome = run(engine.step(request, hooks=patient_hooks(meter)))
        if outcome.view is None:
            raise ValueError(f"compaction failed at the boundary {boundary.id}")
        if meter.errors and outcome.boundary and outcome.boundary.fallback:
            raise meter.errors[-1][1]
        states[boundary.id] = outcome.view.state.dump()
        summaries.append(outcome.view.state.block)
    return {"summaries": summaries}, []


def _latest_state(case: Case, states: dict[str, Any]) -> Any:
    """The state after the last boundary before this one that was made again, if there is one."""
    unseen = dict(case.thread)
    earlier = case.boundary.previous
    while earlier in unseen and earlier not in states:
        earlier = unseen.pop(earlier).previous
    return states.get(earlier or "")


def _with_summary(case: Case, summary: str) -> Case:
    post = with_other_block(case.view("post"), case.boundary.summary, summary)
    return replace(case, boundary=case.boundary.model_copy(update={"post": post}))


def shaped_by_prompt(cases: Iterable[Case]) -> list[Case]:
    """Leave out the boundaries that only masked or shortened something, since no prompt can change those."""
    return [case for case in cases if not case.folded_nothing]
