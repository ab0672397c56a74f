"""How often a canary's verdict is false, and how many threads a true one takes. usage: canary.py [SEEDS]

The threads are drawn at random, and judged as `judge_canary` judges one outcome and failed calls.
"""

import random
import statistics
import sys

from pairctx.offline._review.canary import ALPHA
from pairctx.offline._review.intervals import Part, difference_of

SEEDS = int(sys.argv[1]) if sys.argv[1:] else 1_000
CALLS = 10
FAILURE_RATE = 0.01


def looks(seed, rates, share, step, count):
    """Yield the number of threads at each look, and whether any measure is then decided."""
    draw = random.Random(seed)
    outcomes = ([], [])
    failures = ([], [])
    for look in range(1, count + 1):
        for _ in range(step):
            arm = int(draw.random() < share)
            outcomes[arm].append(Part(draw.random() < rates[arm]))
            failures[arm].append(Part(sum(draw.random() < FAILURE_RATE for _ in range(CALLS)), CALLS))
        yield look * step, is_decided(outcomes) or is_decided(failures)


def is_decided(arms):
    difference = difference_of([arms])
    interval = difference and difference.interval(ALPHA / 2)
    return bool(interval) and not interval[0] <= 0 <= interval[1]


def threads_to_decide(*arguments):
    return next((threads for threads, decided in looks(*arguments) if decided), float("inf"))


for share in (0.5, 0.1):
    false = [threads_to_decide(seed, (0.8, 0.8), share, 100, 20) < float("inf") for seed in range(SEEDS)]
    print(f"Share {share}: a false verdict in {sum(false[:100])} of the first 100 seeds, and {sum(false)} of {SEEDS}")
    needed = sorted(threads_to_decide(seed, (0.8, 0.7), share, 100, 300) for seed in range(SEEDS // 5))
    most = needed[len(needed) * 9 // 10 - 1]
    print(f"  80% to 70%: a median of {statistics.median(needed):,.0f} threads; 9 in 10 seeds by {most:,}")
