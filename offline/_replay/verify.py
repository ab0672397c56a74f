"""Draw pairs of continuations, equally for all boundaries or by successive halving."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from pairctx.middleware._actions import ErrorRule
from pairctx.middleware._actions import is_error as default_rule
from pairctx.middleware._kinds import describe
from pairctx.middleware._summarize import as_model
from pairctx.triggers._signals import require_count

from .._episodes import Suite, tasks_of
from .._errors import Stopped
from .._jobs import Job, Lab, Limits, Progress, Work, work_in
from .._log import BoundaryLog, Selection
from .cases import Arm, Case, cases_of
from .effects import Effect, equally_drawn
from .live import Live
from .tape import Tape

ROUNDS = 3
Replayer = Live | Tape
_ARMS: tuple[Arm, Arm] = ("pre", "post")


@dataclass(frozen=True)
class Replay:
    """The effects that one agent showed in one mode. Those of different replays are never pooled."""

    mode: str
    agent: str
    effects: list[Effect]
    harmful: list[Effect]

    def figures(self) -> dict[str, Any]:
        scored = [effect for effect in self.effects if effect.pairs]
        rows = [effect.figures() | {"harmful": any(effect is h for h in self.harmful)} for effect in self.effects]
        firsts = [effect.figures() for effect in equally_drawn(scored)]
        names = ["hazard", "burden"] if self.mode == "live" else ["turned_to_user", "cut_short_pre", "cut_short_post"]
        return {
            "mode": self.mode,
            "agent": self.agent,
            "scored": len(scored),
            "harmful": len(self.harmful),
            "continuations": 2 * sum(effect.drawn for effect in self.effects),
            "incomplete_pairs": sum(effect.drawn - len(effect.pairs) for effect in self.effects),
            "not_replayable": dict(Counter(effect.obstacle for effect in self.effects if effect.obstacle)),
            "means": {name: fmean(row[name] for row in firsts) for name in (*names, "dE3", "dR3", "dU3") if firsts},
            "boundaries": rows,
        }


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
    """Measure a log's boundaries: live with a suite, else on tape. With no `pairs`, by successive halving."""
    replayer, lab = replayer_for(suite, agent_model, is_error), Lab(log, limits or Limits(), progress)
    cases = list(cases_of(log.boundaries(selection or Selection())))
    if pairs is None:
        return halve(lab, replayer, cases, seed)
    require_count("pairs", pairs)
    effects = draw(lab, "replay", replayer, cases, pairs)
    return Replay(replayer.mode, agent_of(replayer), effects, [effect for effect in effects if effect.is_harmful])


def halve(lab: Lab, replayer: Replayer, cases: Sequence[Case], seed: int) -> Replay:
    """One more pair for each active boundary in each round. The worse half goes on."""
    active, effects = list(cases), dict[Case, Effect]()
    random.Random(seed).shuffle(active)
    order = {case: at for at, case in enumerate(active)}
    for pairs in range(1, ROUNDS + 1):
        effects |= {effect.case: effect for effect in draw(lab, "verify", replayer, active, pairs)}
        ranked = sorted(
            (effects[case] for case in active if not effects[case].obstacle),
            key=lambda effect: (len(effect.pairs) < pairs, -(effect.score or 0), order[effect.case]),
        )
        active = [effect.case for effect in ranked[: survivors(len(ranked))]]
    harmful = [effect for effect in ranked if effect.is_harmful]
    return Replay(replayer.mode, agent_of(replayer), [effects[case] for case in cases], harmful)


def survivors(active: int) -> int:
    """How many boundaries go on to the next round. Python's rounding is the paper's."""
    return max(1, round(active / 2))


def draw(lab: Lab, phase: str, replayer: Replayer, cases: Sequence[Case], pairs: int) -> list[Effect]:
    """Each case's effect over its first `pairs` pairs. Those that the log has already cost nothing."""
    obstacles = {case: replayer.obstacle(case) for case in cases}
    wanted = [(case, pair, arm) for case in cases if not obstacles[case] for pair in range(pairs) for arm in _ARMS]
    done = lab.run(phase, [_job(replayer, *piece) for piece in wanted])
    if done and all(piece.row.status == "outage" for piece in done):
        raise Stopped(f"every continuation died of an outage; run again to resume. The last: {done[-1].row.detail}")
    work: dict[Case, list[Work]] = defaultdict(list)
    for (case, _, _), piece in zip(wanted, done, strict=True):
        work[case].append(piece)
    return [
        Effect(case, replayer.mode, [], 0, obstacle) if obstacle else Effect.of(case, replayer.mode, work[case])
        for case, obstacle in obstacles.items()
    ]


def stored_replays(log: BoundaryLog) -> list[Replay]:
    """What earlier replays left in the log, the largest first."""
    effects: dict[tuple[str, str], list[Effect]] = defaultdict(list)
    for thread in log._threads(Selection()):
        work: dict[tuple[Any, ...], list[Work]] = defaultdict(list)
        for piece in work_in(thread):
            if (about := piece.row.about)["job"] == "continuation":
                work[about["mode"], about["agent"], about["boundary"], about["version"]].append(piece)
        for case in cases_of(thread.boundaries()) if work else ():
            for mode, agent in {key[:2] for key in work}:
                pieces = [
                    p for version in ("", case.version) for p in work.get((mode, agent, case.boundary.id, version), [])
                ]
                effects[mode, agent] += [Effect.of(case, mode, pieces)] if pieces else []
    replays = []
    for (mode, agent), found in sorted(effects.items(), key=lambda item: (-len(item[1]), item[0])):
        enough = min(ROUNDS, max((effect.drawn for effect in found), default=0))
        replays.append(Replay(mode, agent, found, [e for e in found if e.drawn >= enough and e.is_harmful]))
    return [found for found in replays if found.effects]


def replayer_for(suite: Suite | None, agent_model: Any, is_error: ErrorRule) -> Replayer:
    if (suite is None) == (agent_model is None):
        raise ValueError("give either a suite, for live replay, or the agent's model, for tape replay")
    if suite is None:
        return Tape(as_model(agent_model), is_error)
    return Live(suite, frozenset(tasks_of(suite, "train") + tasks_of(suite, "test")), is_error)


def agent_of(replayer: Replayer) -> str:
    rule = "" if replayer.is_error is default_rule else f", errors by {describe(replayer.is_error)}"
    return replayer.agent + rule


def _job(replayer: Replayer, case: Case, pair: int, arm: Arm) -> Job:
    # PRE does not depend on this boundary's summary, so other summaries can be compared with the same draws.
    version = case.version if arm == "post" else ""
    about = {"job": "continuation", "mode": replayer.mode, "agent": agent_of(replayer), "boundary": case.boundary.id}
    return Job(
        case.boundary.thread,
        {**about, "version": version, "arm": arm, "pair": pair},
        partial(replayer.continuation, case, arm),
    )
