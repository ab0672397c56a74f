"""Draw pairs of continuations, equally for all boundaries or by successive halving."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from pairctx.middleware._messages import ErrorRule, as_model
from pairctx.middleware._messages import is_error as default_rule
from pairctx.middleware._policy import describe
from pairctx.triggers._signals import require_count

from .._episodes import Suite, tasks_of
from .._errors import Stopped
from .._jobs import Job, Lab, Limits, Progress, Work, work_in
from .._log import BoundaryLog, Selection, Thread
from .cases import SIDES, Case, Side, cases_of
from .effects import Effect, equally_drawn
from .live import Live
from .tape import Tape

ROUNDS = 3
"""Successive halving has this many rounds, so a boundary that lasts through them has as many pairs."""

Replayer = Live | Tape

_PRE_VERSION = ""
"""PRE does not depend on this boundary's summary, so other summaries can be compared with the same draws."""


@dataclass(frozen=True)
class Replay:
    """The effects that one agent showed in one mode. Those of different replays are never pooled."""

    mode: str
    agent: str
    effects: list[Effect]
    harmful: list[Effect]

    def figures(self) -> dict[str, Any]:
        """Return the totals, the means and a row for each boundary, as plain data."""
        scored = [effect for effect in self.effects if effect.pairs]
        rows = []
        for effect in self.effects:
            is_retained = any(effect is harmful for harmful in self.harmful)
            rows.append(effect.figures() | {"harmful": is_retained})
        return {
            "mode": self.mode,
            "agent": self.agent,
            "scored": len(scored),
            "harmful": len(self.harmful),
            "continuations": len(SIDES) * sum(effect.drawn for effect in self.effects),
            "incomplete_pairs": sum(effect.drawn - len(effect.pairs) for effect in self.effects),
            "not_replayable": dict(Counter(effect.obstacle for effect in self.effects if effect.obstacle)),
            "means": self._means(scored),
            "boundaries": rows,
        }

    def _means(self, scored: Sequence[Effect]) -> dict[str, float]:
        if not scored:
            return {}
        if self.mode == "live":
            names = ["hazard", "burden", "dE3", "dR3", "dU3"]
        else:
            names = ["turned_to_user", "cut_short_pre", "cut_short_post", "dE3", "dR3", "dU3"]
        rows = [effect.figures() for effect in equally_drawn(scored)]
        means = {}
        for name in names:
            means[name] = fmean(row[name] for row in rows)
        return means


def replay(
    log: BoundaryLog,
    *,
    suite: Suite | None = None,
    agent_model: Any = None,
    pairs: int | None = None,
    selection: Selection | None = None,
    is_error: ErrorRule = default_rule,
    seed: int = 0,
    limits: Limits | None = None,
    progress: Progress | None = None,
) -> Replay:
    """Measure the effect of each of a log's boundaries: live if given a suite, and on tape if given `agent_model`.

    With `pairs`, every boundary gets that many pairs of continuations. Without, successive halving shares them out.
    """
    replayer = replayer_for(suite, agent_model, is_error)
    lab = Lab(log, limits or Limits(), progress)
    cases = list(cases_of(log.boundaries(selection or Selection())))
    if pairs is None:
        return halve(lab, replayer, cases, seed)
    require_count("pairs", pairs)
    effects = draw(lab, "replay", replayer, cases, pairs)
    harmful = [effect for effect in effects if effect.is_harmful]
    return Replay(replayer.mode, agent_of(replayer), effects, harmful)


def halve(lab: Lab, replayer: Replayer, cases: Sequence[Case], seed: int) -> Replay:
    """Find the harmful boundaries by successive halving.

    Each round draws one more pair for every active boundary, and the more harmful half goes on to the next.
    """
    active = list(cases)
    random.Random(seed).shuffle(active)
    tie_order = {case: place for place, case in enumerate(active)}
    effects: dict[Case, Effect] = {}
    for pairs in range(1, ROUNDS + 1):
        for effect in draw(lab, "verify", replayer, active, pairs):
            effects[effect.case] = effect
        replayable = [effects[case] for case in active if not effects[case].obstacle]
        ranked = _worst_first(replayable, pairs, tie_order)
        active = [effect.case for effect in ranked[: survivors(len(ranked))]]
    harmful = [effect for effect in ranked if effect.is_harmful]
    return Replay(replayer.mode, agent_of(replayer), [effects[case] for case in cases], harmful)


def _worst_first(effects: Sequence[Effect], pairs: int, tie_order: dict[Case, int]) -> list[Effect]:
    """Rank effects by their scores. One that lost a pair to an outage goes last."""

    def rank(effect: Effect) -> tuple[bool, float, int]:
        is_incomplete = len(effect.pairs) < pairs
        return is_incomplete, -(effect.score or 0), tie_order[effect.case]

    return sorted(effects, key=rank)


def survivors(active: int) -> int:
    """Return how many boundaries go on to the next round. Python's rounding is the paper's."""
    return max(1, round(active / 2))


def draw(lab: Lab, phase: str, replayer: Replayer, cases: Sequence[Case], pairs: int) -> list[Effect]:
    """Return each case's effect over its first `pairs` pairs. Pairs that the log already has cost nothing."""
    obstacles = {case: replayer.obstacle(case) for case in cases}
    wanted: list[tuple[Case, Job]] = []
    for case in cases:
        if obstacles[case]:
            continue
        for pair in range(pairs):
            for side in SIDES:
                wanted.append((case, _job(replayer, case, pair, side)))

    done = lab.run(phase, [job for _, job in wanted])
    if done and all(piece.row.status == "outage" for piece in done):
        raise Stopped(f"every continuation died of an outage; run again to resume. The last: {done[-1].row.detail}")

    work: dict[Case, list[Work]] = defaultdict(list)
    for (case, _), piece in zip(wanted, done, strict=True):
        work[case].append(piece)
    effects = []
    for case, obstacle in obstacles.items():
        if obstacle:
            effects.append(Effect(case, replayer.mode, pairs=[], drawn=0, obstacle=obstacle))
        else:
            effects.append(Effect.of(case, replayer.mode, work[case]))
    return effects


def stored_replays(log: BoundaryLog) -> list[Replay]:
    """Return what earlier replays left in the log, the one with the most boundaries first."""
    by_replayer: dict[tuple[str, str], list[Effect]] = defaultdict(list)
    for thread in log._threads(Selection()):
        for agent, effect in _stored_effects(thread):
            by_replayer[effect.mode, agent].append(effect)

    replays = []
    for (mode, agent), effects in by_replayer.items():
        # A boundary that halving dropped early has too few pairs to be called harmful.
        enough = min(ROUNDS, max(effect.drawn for effect in effects))
        harmful = [effect for effect in effects if effect.drawn >= enough and effect.is_harmful]
        replays.append(Replay(mode, agent, effects, harmful))
    return sorted(replays, key=lambda found: (-len(found.effects), found.mode, found.agent))


def _stored_effects(thread: Thread) -> Iterator[tuple[str, Effect]]:
    """Yield each effect that the thread's stored continuations give, with the name of the agent that showed it."""
    work: dict[tuple[str, str, str, str], list[Work]] = defaultdict(list)
    for piece in work_in(thread):
        about = piece.row.about
        if about["job"] == "continuation":
            work[about["mode"], about["agent"], about["boundary"], about["version"]].append(piece)
    if not work:
        return

    replayers = {(mode, agent) for mode, agent, _, _ in work}
    for case in cases_of(thread.boundaries()):
        for mode, agent in replayers:
            pre = work[mode, agent, case.boundary.id, _PRE_VERSION]
            post = work[mode, agent, case.boundary.id, case.version]
            if pre or post:
                yield agent, Effect.of(case, mode, pre + post)


def replayer_for(suite: Suite | None, agent_model: Any, is_error: ErrorRule) -> Replayer:
    if (suite is None) == (agent_model is None):
        raise ValueError("give either a suite, for live replay, or the agent's model, for tape replay")
    if suite is None:
        return Tape(as_model(agent_model), is_error)
    tasks = tasks_of(suite, "train") + tasks_of(suite, "test")
    return Live(suite, frozenset(tasks), is_error)


def agent_of(replayer: Replayer) -> str:
    """Return the name that continuations are stored under. Another rule for errors would give them other marks."""
    if replayer.is_error is default_rule:
        return replayer.agent
    return f"{replayer.agent}, errors by {describe(replayer.is_error)}"


def _job(replayer: Replayer, case: Case, pair: int, side: Side) -> Job:
    about = {
        "job": "continuation",
        "mode": replayer.mode,
        "agent": agent_of(replayer),
        "boundary": case.boundary.id,
        "version": case.version if side == "post" else _PRE_VERSION,
        "arm": side,
        "pair": pair,
    }
    return Job(case.boundary.thread, about, partial(replayer.continuation, case, side))
