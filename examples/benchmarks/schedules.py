"""The lean schedule against successive halving, on stand-ins whose harm is known.

Each seed records the tasks afresh, and each schedule replays its own copy of that log.
usage: schedules.py careless|hasty SEEDS [TASKS]
"""

import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from flawed import DICE, ONE_AT_A_TIME, Careless, Hasty, recorded_suite

from pairctx.offline import BoundaryLog, replay

LEAST_HARM = 0.25
"""A planted hazard is near 0, 0.1, 0.5 or 0.9. This parts the last two from the rest."""


def measure(path, suite, schedule, seed):
    spent = [0]
    with BoundaryLog(path) as log:
        found = replay(
            log,
            suite=suite,
            schedule=schedule,
            seed=seed,
            limits=ONE_AT_A_TIME,
            progress=lambda phase, done, total, tokens: spent.append(tokens),
        )
    harmful = {effect.case for effect in found.effects if suite.model.hazard(effect.case) >= LEAST_HARM}
    retained = {effect.case for effect in found.harmful}
    return Counter(
        boundaries=len(found.effects),
        continuations=found.figures()["continuations"],
        tokens=max(spent),
        harmful=len(harmful),
        retained=len(retained),
        rightly=len(retained & harmful),
    )


agent = {"careless": Careless, "hasty": Hasty}[sys.argv[1]]()
seeds = int(sys.argv[2])
tasks = int(sys.argv[3]) if sys.argv[3:] else 40
totals = defaultdict(Counter)
for seed in range(seeds):
    DICE.seed(seed)
    with tempfile.TemporaryDirectory() as scratch:
        recorded = Path(scratch) / "log.db"
        with BoundaryLog(recorded) as log:
            suite = recorded_suite(log, agent, tasks)
        for schedule in ("halving", "lean"):
            counts = measure(shutil.copy(recorded, Path(scratch) / f"{schedule}.db"), suite, schedule, seed)
            totals[schedule] += counts
            print(seed, schedule, dict(counts), flush=True)

for schedule, counts in totals.items():
    print(
        f"{schedule}: recall {counts['rightly'] / counts['harmful']:.2f} of {counts['harmful']}, "
        f"precision {counts['rightly'] / counts['retained']:.2f} of {counts['retained']}, "
        f"{counts['continuations'] / counts['boundaries']:.2f} continuations a boundary, "
        f"{counts['tokens']:,} tokens ({counts['tokens'] / totals['halving']['tokens']:.0%})"
    )
print(f"{time.process_time():.0f} CPU-seconds.")
