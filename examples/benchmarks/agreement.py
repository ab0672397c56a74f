"""How well tape replay agrees with live replay, on the depot, which can do both. Every agent is a stand-in.

usage: agreement.py [TASKS]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from flawed import ONE_AT_A_TIME, Careless, Hasty, StandIn, recorded_suite

from pairctx.offline import BoundaryLog, replay
from pairctx.triggers import TokenBudget

BUDGETS = (700, 1_200)
TAPE_ACTIONS = 5


def is_within_reach(case):
    """These agents err at the bulky order. Return whether the record has it among the actions that tape takes."""
    results = [case.history[-1], *(message for message in case.future if message.type == "tool")]
    return any('"bulky": true' in result.text for result in results[:TAPE_ACTIONS])


def describe(counts):
    agreed = counts["both"] + counts["neither"]
    return (
        f"the same verdict on {agreed} of {counts.total()} boundaries; harmful in both {counts['both']}, "
        f"only live {counts['live']}, only on tape {counts['tape']}"
    )


tasks = int(sys.argv[1]) if sys.argv[1:] else 12
by_reach = {True: Counter(), False: Counter()}
for agent, pairs in (StandIn(), 2), (Careless(), 3), (Hasty(), 3):  # the first has no dice
    counts = Counter()
    for budget in BUDGETS:
        with tempfile.TemporaryDirectory() as scratch, BoundaryLog(Path(scratch) / "log.db") as log:
            suite = recorded_suite(log, agent, tasks, TokenBudget(budget))
            live = replay(log, suite=suite, pairs=pairs, limits=ONE_AT_A_TIME)
            tape = replay(log, agent_model=agent, pairs=pairs, limits=ONE_AT_A_TIME)
        for in_life, on_tape in zip(live.effects, tape.effects, strict=True):
            verdicts = {(True, True): "both", (True, False): "live", (False, True): "tape", (False, False): "neither"}
            verdict = verdicts[in_life.is_harmful, on_tape.is_harmful]
            counts[verdict] += 1
            by_reach[is_within_reach(in_life.case)][verdict] += 1
    print(f"{type(agent).__name__}: {describe(counts)}", flush=True)
print(f"The bulky order is within tape's reach: {describe(by_reach[True])}")
print(f"It is not: {describe(by_reach[False])}")
print(f"In all: {describe(by_reach[True] + by_reach[False])}")
