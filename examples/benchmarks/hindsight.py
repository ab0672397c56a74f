"""Train a risk trigger on recorded runs by hindsight, and print its verdict. usage: hindsight.py BUDGET FILE"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, read_conversations, simulate, train_trigger
from pairctx.triggers import TokenBudget

budget = TokenBudget(int(sys.argv[1]))
conversations = read_conversations(sys.argv[2])
with TemporaryDirectory() as folder, BoundaryLog(Path(folder) / "log.db") as log:
    log.import_from(conversations)
    simulate(conversations, Compactor(Extract(), trigger=budget, recorder=log))
    started = time.process_time()
    found = train_trigger(log, Path(folder) / "risk.json", label="hindsight")

print(f"{found.harmful:,} of {found.boundaries:,} boundaries were harmful. AUROC {found.figures['auroc']}.")
print(f"{found.verdict}\nFewer misses: {found.same_cost.spared}.")
print(f"Training took {time.process_time() - started:.0f} s of processor time.")
