"""What the tests of the benchmarks' suites share."""

import os
import subprocess
from contextlib import contextmanager

import pytest
from langchain_core.messages import AIMessage

from pairctx.middleware import Extract, Policy
from pairctx.offline import Limits
from pairctx.triggers import Never, TokenBudget
from support import Model

WHOLE = Policy(Never(), Extract(), name="whole")
TIGHT = Policy(TokenBudget(400), Extract(), name="tight")

_STATUS, _OUTPUT = subprocess.getstatusoutput("bwrap --unshare-all --ro-bind / / --proc /proc true")
has_bubblewrap = pytest.mark.skipif(_STATUS != 0, reason=f"bubblewrap does not run here: {_OUTPUT}")


def needs(variable):
    """Marks for a test of a real installation."""
    absent = pytest.mark.skipif(not os.environ.get(variable), reason=f"{variable} names no installation")
    return lambda test: pytest.mark.slow(absent(test))


def following(tool, steps):
    """An agent that makes these calls in turn. It finds its place by the last call in view, so it can be replayed."""

    def act(request):
        made = [message.tool_calls[0]["id"] for message in request if getattr(message, "tool_calls", None)]
        place = int(made[-1]) + 1 if made else 0
        if place == len(steps):
            return "I have stopped."
        return AIMessage("", tool_calls=[{"name": tool, "args": steps[place], "id": str(place)}])

    return Model(default=act)


class Only:
    """A suite with these tasks in both its splits."""

    def __init__(self, suite, *tasks):
        self.episode, self.chosen = suite.episode, tasks

    def tasks(self, split):
        return self.chosen


@contextmanager
def on_dask():
    from distributed import LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "protocol": "tcp://"}
    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster:
        yield Limits(scheduler=cluster.scheduler_address)
