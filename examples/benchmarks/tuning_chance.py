"""How often `tune` claims a gain for an invented agent that picks values at random. usage: tuning_chance.py [SEEDS]

No ranking can beat another here, so this tests the verdict's interval where it is most easily fooled.
"""

import json
import random
import sys

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from pairctx.middleware import Extract, Policy, Shares
from pairctx.offline import Conversation
from pairctx.offline._tune.judging import judge
from pairctx.offline._tune.survey import survey
from pairctx.triggers import TokenBudget

TASKS = 15
FIELDS = ["red", "green", "blue", "black", "white", "grey"]
USES = [1, 2, 4, 12]  # a few tasks need far more than the rest, as in real runs
START = Policy(TokenBudget(400), Extract(), shares=Shares(calls=0, literals=0.4))  # no other shares can fit


def step(tool, result, **args):
    return [AIMessage("", tool_calls=[{"name": tool, "args": args, "id": "1"}]), ToolMessage(result, tool_call_id="1")]


def invented(name, draw):
    file = {field: [f"LK-{draw.randrange(10**7, 10**8)}" for _ in range(6)] for field in FIELDS}
    used = draw.sample([code for codes in file.values() for code in codes], draw.choice(USES))
    work = [*step("read", json.dumps(file)), *step("wait", "and " * 200), *step("open", "Opened.", codes=used)]
    return Conversation(name, [HumanMessage("Open my lockers."), *work])


def silent(*progress):
    pass


seeds = int(sys.argv[1]) if sys.argv[1:] else 100
judged = 0
claims = 0
for seed in range(seeds):
    draw = random.Random(seed)
    conversations = [invented(str(number), draw) for number in range(TASKS)]
    _, tuning = judge(survey(conversations, START, silent), seed, silent)
    judged += bool(tuning.held_out)
    claims += tuning.changed
print(f"Of {seeds} sets of {TASKS} tasks, {judged} lost enough to be judged. It claims a gain in {claims}.")
