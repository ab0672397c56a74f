"""The README's reader has a LangSmith export, and later the log of a service that has been running a canary."""

from pathlib import Path

from langchain.agents import create_agent

from pairctx.middleware import Canary, Compactor, Extract, Policy
from pairctx.offline import BoundaryLog
from pairctx.triggers import TokenBudget
from support import Model, lookup, summary, thread, words
from support.traces import asks, calls_in, gets, langsmith, lines, says, user

runs = [
    [user(f"Where are the parcels of order {number}?"), asks(1), gets(1, words(4_500)), asks(2), gets(2), says("Here.")]
    for number in range(10)
]
calls = [call for number, run in enumerate(runs) for call in calls_in(run, trace=f"trace-{number}")]
Path("runs.jsonl").write_text(lines(langsmith(calls)))

tuned = Policy(TokenBudget(5_000), Extract(), name="start-tuned")
start = Policy(TokenBudget(4_000), Extract(), name="start", canary=Canary(tuned, 0.5))
with BoundaryLog("pairctx.db") as earlier:
    served = Compactor(policy=start, recorder=earlier).wrap(create_agent(Model(default=summary()), [lookup]))
    for number, run in enumerate(runs[:6]):
        served.invoke({"messages": run[:-1]}, thread(f"earlier-{number}"))
