"""The depot's customers as a suite: `pairctx adapt --suite examples/depot_suite.py:DepotSuite ...`."""

from depot import Depot, build_graph
from stand_in import StandIn


class DepotEpisode:
    max_steps = 30

    def __init__(self, customer, model):
        self.depot, self.model = Depot(customer), model
        self.input = {"messages": [("user", self.depot.task)]}
        self.tools = self.depot.tools()

    def graph(self, compactor):
        return compactor.wrap(build_graph(self.model, self.tools).compile())

    def reward(self, state):
        return float(self.depot.is_done)


class DepotSuite:
    def __init__(self, model=None, train=8, test=10):
        self.model = model or StandIn()
        self.splits = {"train": range(1000, 1000 + train), "test": range(5000, 5000 + test)}

    def tasks(self, split):
        return [f"CUS-{number}" for number in self.splits[split]]

    def episode(self, task):
        return DepotEpisode(task, self.model)
