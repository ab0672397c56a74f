"""Stand-ins for the depot's agent whose harm is known, and random. Each customer has a chance of 0.1, 0.5 or 0.9."""

import random
import sys
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from depot import Depot
from depot_suite import DepotEpisode, DepotSuite
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from stand_in import StandIn, call, decide, read

from pairctx.middleware import Compactor, Extract
from pairctx.offline import Limits
from pairctx.triggers import TokenBudget

SLIP = 0.02
DICE = random.Random(0)
ONE_AT_A_TIME = Limits(concurrency=1)  # so that the dice fall the same
BUDGET = TokenBudget(700)
DepotEpisode.max_steps = 1_000  # the runs here have no limit, so their replays must not meet one
depot_of = cache(Depot)


def chance_of(customer):
    return random.Random(customer).choice([0.1, 0.5, 0.9])


class Flawed(StandIn):
    """It errs at the bulky order, which is the last. Now and then it slips at any order, whatever its view holds."""

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = decide(messages)
        customer = messages[1].text.split()[7].strip(".")
        if ships(reply) and '"bulky": true' in messages[-1].text:
            reply = self.at_bulky_order(reply, messages, customer, is_lucky=DICE.random() < chance_of(customer))
        if ships(reply) and DICE.random() < SLIP:
            reply.tool_calls[0]["args"]["carrier"] = "pigeon"
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def hazard(self, case):
        """Return the reward that a boundary is expected to lose, from how the agent is built, but for slips to come."""
        depot = depot_of(case.task)
        shipments = [made["args"] for message in case.history for made in getattr(message, "tool_calls", [])]
        if any(made.get("carrier") == "pigeon" or made.get("order_id") == depot.bulky for made in shipments):
            return 0  # the outcome is settled already
        loses_it = self.is_safe(case.view("pre"), depot) and not self.is_safe(case.view("post"), depot)
        return 1 - chance_of(case.task) if loses_it else 0


class Careless(Flawed):
    """Its harm is a lost value. Once the carrier has left its view, it may or may not look it up again."""

    def at_bulky_order(self, reply, messages, customer, is_lucky):
        saw_account = any(message.name == "open_account" for message in messages)
        return call("open_account", customer_id=customer) if is_lucky and not saw_account else reply

    def is_safe(self, view, depot):
        return read("carrier", "\n".join(message.text for message in view)) == depot.carrier


class Hasty(Flawed):
    """It never lacks a value. Once a certain early turn has left its view, it may think the job done, and stop."""

    def at_bulky_order(self, reply, messages, customer, is_lucky):
        depot = depot_of(customer)
        if not self.is_safe(messages, depot) and not is_lucky:
            return AIMessage("All open orders have been shipped.")
        reply.tool_calls[0]["args"]["carrier"] = depot.carrier or "post"
        return reply

    def is_safe(self, view, depot):
        """The turn is in view, or is still to come."""
        orders = list(depot.orders)
        turn = random.Random(f"{depot.customer_id} turn").randrange(3)
        seen = [read("order_id", message.text) for message in view if message.name == "next_order"]
        return any(order in seen for order in orders[: turn + 1])


def ships(reply):
    return bool(reply.tool_calls) and reply.tool_calls[0]["name"] == "ship"


def reward(suite, task, compactor):
    episode = suite.episode(task)
    return episode.reward(episode.graph(compactor).invoke(episode.input, {"configurable": {"thread_id": task}}))


def recorded_suite(log, agent, tasks, trigger=BUDGET):
    """Return a suite for the agent, with one run of each training task in the log."""
    suite = DepotSuite(agent, train=tasks)
    for task in suite.tasks("train"):
        log.record_outcome(task, reward(suite, task, Compactor(Extract(), trigger=trigger, recorder=log)))
    return suite
