"""Whether training tells the truth about corpora whose truth is known. usage: trigger.py [CORPORA]"""

import sys
import time
import timeit
from statistics import fmean

from sklearn.metrics import roc_auc_score
from synthetic import NAMES, corpus

from pairctx.offline._train.judge import judge
from pairctx.offline._train.learners import LEARNERS, as_data

CORPORA = int(sys.argv[1]) if sys.argv[1:] else 100


def judged(signal, count):
    made = [corpus(signal, seed) for seed in range(count)]
    return [(judge(data)[1], roc_auc_score(data.harmful, risk)) for data, risk in made]


def spread(values):
    return f"mean {fmean(values):+.3f}, from {min(values):+.3f} to {max(values):+.3f}"


few = max(CORPORA // 10, 1)
print(
    f"no signal: claims an advantage in {sum(found.has_evidence for found, _ in judged('none', CORPORA))} of {CORPORA}"
)
print("only the task: held-out AUROC", spread([found.figures["auroc"].value for found, _ in judged("task", few)]))
planted = judged("planted", few)
print("planted: AUROC minus the true score's", spread([found.figures["auroc"].value - true for found, true in planted]))
print(f"planted: claims an advantage in {sum(found.has_evidence for found, _ in planted)} of {few}")
phase = [found.figures for found, _ in judged("phase", few)]
for name in ("raw_contrast", "controlled_contrast"):
    clear = sum(figures[name].low > 0 or figures[name].high < 0 for figures in phase)
    print(
        f"only the phase: {name} {spread([figures[name].value for figures in phase])}; excludes 0 in {clear} of {few}"
    )

for scale in (1, 10):
    data, started = corpus("planted", 0, scale)[0], time.process_time()
    judge(data)
    print(f"{len(data.tasks):,} boundaries: {time.process_time() - started:.1f} s of processor time")
data = corpus("planted", 0)[0]
for name, learner in LEARNERS.items():
    model, row = (
        as_data(name, learner().fit(data.features, data.harmful)),
        dict(zip(NAMES, data.features[0].tolist(), strict=True)),
    )
    seconds = min(timeit.repeat(lambda: model.score(row), number=100, repeat=20)) / 100  # noqa: B023
    print(f"scoring, {name}: {seconds * 1_000:.3f} ms")
