"""Successive halving against nine pairs a boundary, and summed hazard against the measured reward gap.

The agent is a stand-in with known harm: once the carrier has left its view it may or may not look it up again,
and now and then it slips anyway. usage: halving.py [FOLDER]
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from scipy.stats import bootstrap

sys.path.append(str(Path(__file__).parents[1]))
from depot_suite import DepotEpisode, DepotSuite
from langchain_core.outputs import ChatGeneration, ChatResult
from stand_in import StandIn, call, decide

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Limits, replay
from pairctx.triggers import Never, TokenBudget

TASKS, PAIRS, SLIP = 40, 9, 0.02
DICE = random.Random(0)
DepotEpisode.max_steps = 1_000  # the runs here have no limit, so their replays must not meet one


class Careless(StandIn):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply, customer = decide(messages), messages[1].text.split()[7].strip(".")
        action = reply.tool_calls[0] if reply.tool_calls else {"name": None}
        saw_account = any(message.name == "open_account" for message in messages)
        diligence = random.Random(customer).choice([0.1, 0.5, 0.9])
        needs_carrier = action["name"] == "ship" and '"bulky": true' in messages[-1].text
        if needs_carrier and not saw_account and DICE.random() < diligence:
            reply = call("open_account", customer_id=customer)
        elif action["name"] == "ship" and DICE.random() < SLIP:
            action["args"]["carrier"] = "pigeon"
        return ChatResult(generations=[ChatGeneration(message=reply)])


def reward(suite, task, compactor):
    episode = suite.episode(task)
    return episode.reward(episode.graph(compactor).invoke(episode.input, {"configurable": {"thread_id": task}}))


def with_interval(values):
    low, high = bootstrap([values], fmean, method="percentile", rng=0).confidence_interval
    return f"{fmean(values):+.3f} [{low:+.3f}, {high:+.3f}]"


suite, one_at_a_time = DepotSuite(Careless(), train=TASKS), Limits(concurrency=1)  # so that the dice fall the same
tasks = suite.tasks("train")
with BoundaryLog(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp()) / "log.db") as log:
    for task in tasks:
        reward(suite, task, Compactor(Extract(), trigger=TokenBudget(700), recorder=log))
    halved = replay(log, suite=suite, limits=one_at_a_time)
    equal = replay(log, suite=suite, pairs=PAIRS, limits=one_at_a_time)

kept, truth = ({effect.case.boundary.id for effect in result.harmful} for result in (halved, equal))
print(f"{len(equal.effects)} boundaries; {len(truth)} are harmful over {PAIRS} pairs, and halving retains {len(kept)}")
print(f"continuations: {halved.figures()['continuations']} against {equal.figures()['continuations']}")
print(f"recall {len(kept & truth) / len(truth):.2f}, precision {len(kept & truth) / len(kept):.2f}")

hazards = [sum(effect.hazard for effect in equal.effects if effect.case.task == task) for task in tasks]
gaps = [
    fmean(
        reward(suite, task, Compactor(Extract(), trigger=Never()))
        - reward(suite, task, Compactor(Extract(), trigger=TokenBudget(700)))
        for _ in range(PAIRS)
    )
    for task in tasks
]
print(f"summed hazard a run: {with_interval(hazards)}")
print(f"reward gap, from {PAIRS} fresh runs each way: {with_interval(gaps)}")
print(f"their difference: {with_interval([h - g for h, g in zip(hazards, gaps, strict=True)])}")
