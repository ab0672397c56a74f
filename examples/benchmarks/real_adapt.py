"""One run of `adapt` with a real model as agent, summariser and optimiser. It resumes from what FOLDER holds.

usage: real_adapt.py SQUAD.json URL FOLDER

The start is the paper's: a summary and nothing else. The tasks are short and few, so that a small machine can finish.
"""

import sys

from real_model import PATIENCE, local_model

from pairctx.middleware import Policy, Summarize
from pairctx.offline import Limits, adapt, compare
from pairctx.offline.suites.qa import GuidedQA
from pairctx.triggers import TokenBudget

TASKS = {
    "train": [f"train-{number}" for number in range(1, 5)],
    "test": [f"test-{number}" for number in range(61, 67)],  # their questions are in none of real_model.py's first 30
}


class FewTasks(GuidedQA):
    def tasks(self, split):
        return TASKS[split]


if __name__ == "__main__":
    file, url, folder = sys.argv[1:]
    model = local_model(url)
    start = Policy(TokenBudget(768), Summarize(model, literals=False))
    suite = FewTasks(model, file, questions=4, passages=1)
    limits = Limits(concurrency=8, timeout=PATIENCE)
    result = adapt(start, folder, suite=suite, optimiser=model, runs=1, limits=limits)
    print(result.verdict)

    # adapt runs the held-out tasks only if a candidate wins. Run them in any case, beside pairctx's default.
    adapted = Policy.load(f"{folder}/policy.toml", model=model)
    default = Policy(start.trigger, Summarize(model))
    comparison = compare(suite, [adapted, default], runs=1, out=f"{folder}/held-out", limits=limits)
    for score in comparison.policies:
        print(score.model_dump_json())
