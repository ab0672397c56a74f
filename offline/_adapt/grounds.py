"""Where adaptation gets its boundaries and tries its candidates: a suite, or a log's own record."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any

from langchain_core.messages import SystemMessage

from pairctx.middleware import Policy
from pairctx.middleware._content import blocks
from pairctx.middleware._effects import run
from pairctx.middleware._frame import Frame
from pairctx.middleware._step import Request
from pairctx.triggers import TokenBudget

from .._episodes import Score, patient_compactor, run_episodes, score, tasks_of
from .._errors import Stopped
from .._jobs import Job, Lab, Meter
from .._log import Encoder, Selection
from .._replay import ROUNDS, Case, Live, Tape, cases_of, draw

SELECTION_TASKS = 12


@dataclass(frozen=True)
class Trial:
    """How a candidate did in selection."""

    rank: tuple[float, ...]
    """Lower is better."""
    figures: dict[str, float]


@dataclass
class SuiteGround:
    lab: Lab
    replayer: Live
    from_log: bool
    runs: int
    tasks: Sequence[str] = ()
    """For selection: those that had the most boundaries."""
    prefers_short: bool = False
    """Tokens break a tie, or a step that only shortens could never win."""

    def collect(self, start: Policy) -> list[Case]:
        suite, selection = self.replayer.suite, Selection()
        train, test = tasks_of(suite, "train"), set(tasks_of(suite, "test"))
        if not self.from_log:
            (runs,) = run_episodes(self.lab, "collect", suite, [start], train, record=True)
            selection = Selection([run.thread for run in runs])
        cases = [
            case for case in cases_of(self.lab.log.boundaries(selection)) if case.task in train or case.task not in test
        ]
        counts = Counter(case.task for case in cases)
        self.tasks = sorted(train, key=lambda task: -counts[task])[:SELECTION_TASKS]
        return cases

    def try_out(self, policies: Sequence[Policy]) -> list[Trial]:
        """The best pass rate wins, then the fewest steps."""
        scores = score(policies, run_episodes(self.lab, "select", self.replayer.suite, policies, self.tasks), 1)
        return [
            Trial(
                (-s.accuracy, s.steps, s.total_tokens * self.prefers_short),
                {
                    "tasks": s.tasks,
                    "pass_rate": s.accuracy,
                    "steps": s.steps,
                    "tokens": s.total_tokens,
                    "fallbacks": s.fallbacks,
                },
            )
            for s in scores
        ]

    def evaluate(self, policies: Sequence[Policy]) -> list[Score]:
        suite = self.replayer.suite
        tasks = tasks_of(suite, "test")
        return (
            score(policies, run_episodes(self.lab, "evaluate", suite, policies, tasks, self.runs), self.runs)
            if tasks
            else []
        )


@dataclass
class TapeGround:
    lab: Lab
    replayer: Tape
    seed: int

    def collect(self, start: Policy) -> list[Case]:
        cases = list(cases_of(self.lab.log.boundaries()))
        learning, self.held_out = split_cases(cases, self.seed)
        return learning

    def try_out(self, policies: Sequence[Policy]) -> list[Trial]:
        """The lowest dU wins. A turn to the user counts as one wasted action, or giving up would win."""
        trials = []
        for policy in policies:
            effects = draw(self.lab, "select", self.replayer, self._recompressed(policy), ROUNDS)
            trials.append({effect.case.boundary.id: effect for effect in effects if effect.pairs})
        if not (common := [key for key in trials[0] if all(key in trial for trial in trials)]):
            raise Stopped("no held-out boundary could be replayed under every candidate; run again to resume")
        means = [
            (fmean(trial[key].short() or 0 for key in common), fmean(trial[key].turned_to_user or 0 for key in common))
            for trial in trials
        ]
        return [
            Trial((round(du + turned, 9),), {"boundaries": len(common), "dU3": du, "turned_to_user": turned})
            for du, turned in means
        ]

    def evaluate(self, policies: Sequence[Policy]) -> list[Score]:
        return []

    def _recompressed(self, policy: Policy) -> list[Case]:
        threads = [list(group) for _, group in groupby(self.held_out, key=lambda case: case.boundary.thread)]
        about = {"job": "recompression", "policy_hash": policy.hash}
        work = self.lab.run(
            "select", [Job(cases[0].boundary.thread, about, partial(_recompress, policy, cases)) for cases in threads]
        )
        return [
            _with_summary(case, piece.row.result["summaries"][at])
            for cases, piece in zip(threads, work, strict=True)
            for at, case in enumerate(cases)
            if piece.row.status == "done"
        ]


def split_cases(cases: Sequence[Case], seed: int) -> tuple[list[Case], list[Case]]:
    """Those to learn from, and those of up to 12 threads from a third of the tasks."""
    tasks = sorted({case.task for case in cases if case.boundary.tools})
    if cases and len(tasks) < 2:
        raise ValueError(
            "adapting on tape needs boundaries with tool schemas from at least two tasks or threads, to hold one out; "
            f"the log has them from {len(tasks)}"
        )
    held = set(random.Random(seed).sample(tasks, min(len(tasks), max(1, len(tasks) // 3))))
    threads = dict(Counter(case.boundary.thread for case in cases if case.task in held).most_common(SELECTION_TASKS))
    chosen = [case for case in cases if case.boundary.thread in threads]
    held = {case.task for case in chosen}
    return [case for case in cases if case.task not in held], chosen


def _recompress(
    policy: Policy, cases: Sequence[Case], meter: Meter, encoder: Encoder
) -> tuple[dict[str, Any], list[Any]]:
    """The thread's summaries under this policy's compressor, at the logged points and budgets."""
    engine, states, summaries = patient_compactor(policy, meter)._runner.engine, dict[str | None, Any](), []
    for case in cases:
        boundary = case.boundary
        budgeted = Policy(TokenBudget(boundary.budget or boundary.tokens_before), policy.compressor)
        frame = Frame([SystemMessage(text) for text in boundary.system], boundary.tools)
        request = Request(case.history, states.get(boundary.previous), frame, scope=boundary.id, focus="")
        step = run(engine.step(request, budgeted))
        if meter.errors and step.boundary and step.boundary.fallback:
            raise meter.errors[-1][1]
        states[boundary.id] = step.view.state.dump()
        summaries.append(step.view.state.block)
    return {"summaries": summaries}, []


def _with_summary(case: Case, summary: str) -> Case:
    old, post = case.boundary.summary, case.view("post")
    for at, message in enumerate(post):
        if old and message.type == "human":
            content: Any = [
                {**b, "text": b["text"].replace(old, summary)} if "text" in b else b for b in blocks(message.content)
            ]
            post[at] = message.model_copy(
                update={"content": content[0]["text"] if isinstance(message.content, str) else content}
            )
            break
    return replace(case, boundary=case.boundary.model_copy(update={"post": post}))
