"""Whether replay finds harm that was planted in the depot's agent, and whether a dry run foresees what it spends."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pairctx.middleware import Extract, Policy
from pairctx.offline import BoundaryLog, adapt, compare, estimate_adaptation, replay
from pairctx.offline._api import estimate_comparison, estimate_replay
from pairctx.triggers import Never, TokenBudget

from .stand_ins import BUDGET, DICE, ONE_AT_A_TIME, Careless, DepotSuite, Hasty, StandIn, Unhurried, record

LEAST_HARM = 0.25  # a planted hazard is near 0, 0.1, 0.5 or 0.9, and this parts the last two from the rest
TAPE_ACTIONS = 5


def replayed_copy(path: Path, **options):
    """Replay a copy of a log, since a log keeps its replays. Return the result, the estimate, and the tokens spent."""
    spent = [0]
    with TemporaryDirectory() as scratch, BoundaryLog(shutil.copy(path, scratch)) as log:
        estimate = estimate_replay(log, **options)
        found = replay(log, limits=ONE_AT_A_TIME, progress=lambda *step: spent.append(step[-1]), **options)
    return found, estimate, max(spent)


def schedules(tasks: int = 40, seeds: int = 5):
    """Live replay under each schedule, against the harm that each stand-in was built with."""
    for name, agent in ("Loses a value", Careless()), ("Stops early", Hasty()):
        suite = Unhurried(agent, train=tasks)
        counts = {"halving": Counter(), "lean": Counter()}
        for seed in range(seeds):
            DICE.seed(seed)
            with TemporaryDirectory() as scratch:
                with BoundaryLog(Path(scratch) / "log.db") as log:
                    record(log, suite)
                for schedule, count in counts.items():
                    found, _, spent = replayed_copy(Path(scratch) / "log.db", suite=suite, schedule=schedule)
                    planted = {effect.case for effect in found.effects if agent.hazard(effect.case) >= LEAST_HARM}
                    retained = {effect.case for effect in found.harmful}
                    count.update(boundaries=len(found.effects), tokens=spent, planted=len(planted))
                    count.update(found=len(retained & planted), false=len(retained - planted))
        for schedule, count in counts.items():
            yield {
                "The agent": name,
                "Schedule": schedule,
                "Boundaries": count["boundaries"],
                "Harms found": f"{count['found']} of {count['planted']}",
                "False alarms": count["false"],
                "Tokens": count["tokens"],
            }


def agreement(tasks: int = 8):
    """Tape against live replay, on the same boundaries."""
    DICE.seed(0)
    counts = {True: Counter(), False: Counter()}
    for agent, pairs in (StandIn(), 2), (Careless(), 3), (Hasty(), 3):  # the first has no dice
        suite = Unhurried(agent, train=tasks)
        for budget in 700, 1_200:
            with TemporaryDirectory() as scratch, BoundaryLog(Path(scratch) / "log.db") as log:
                record(log, suite, TokenBudget(budget))
                live = replay(log, suite=suite, pairs=pairs, limits=ONE_AT_A_TIME)
                tape = replay(log, agent_model=agent, pairs=pairs, limits=ONE_AT_A_TIME)
            for in_life, on_tape in zip(live.effects, tape.effects, strict=True):
                counts[is_within_reach(in_life.case)][in_life.is_harmful, on_tape.is_harmful] += 1
    for is_near, count in counts.items():
        yield {
            "The step that goes wrong": "Within tape's five actions" if is_near else "Later",
            "Boundaries": count.total(),
            "Harmful in both": count[True, True],
            "Only live": count[True, False],
            "Only on tape": count[False, True],
        }


def is_within_reach(case) -> bool:
    """These agents err at the bulky order. Tell whether the record has it among the actions that tape takes."""
    results = [case.history[-1], *(message for message in case.future if message.type == "tool")]
    return any('"bulky": true' in result.text for result in results[:TAPE_ACTIONS])


def dry_runs(tasks: int = 8):
    """Each command's estimate of its tokens, over what it then spends on the depot."""
    policy = Policy(BUDGET, Extract())
    suite = DepotSuite(train=tasks, test=tasks)
    ratios = {}
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "log.db"
        with BoundaryLog(path) as log:
            record(log, suite)
        for mode, source in ("live", {"suite": suite}), ("on tape", {"agent_model": suite.model}):
            for schedule in "halving", "lean":
                _, estimate, spent = replayed_copy(path, schedule=schedule, **source)
                ratios[f"`replay`, {mode}, {schedule}"] = estimate.total / spent
            estimate = estimate_adaptation(policy, log=path, **source)
            result = adapt(policy, Path(scratch) / mode, log=path, limits=ONE_AT_A_TIME, **source)
            ratios[f"`adapt`, {mode}"] = estimate.total / sum(result.tokens.values())
    policies = [replace(policy, trigger=Never()), policy]
    estimate = estimate_comparison(suite, policies, runs=1)
    ratios["`compare`"] = estimate.total / compare(suite, policies, runs=1, limits=ONE_AT_A_TIME).tokens
    return [{"Command": name, "Estimate over spent": ratio} for name, ratio in ratios.items()]


CASES = [schedules, agreement, dry_runs]
