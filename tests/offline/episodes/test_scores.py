from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from pairctx.offline import read_conversations
from pairctx.offline._episodes.scores import interval, pass_at, pass_hat, sign_test


def test_pass_hat_on_the_real_conversations(airline):
    runs = defaultdict(list)
    for conversation in read_conversations(airline):
        runs[conversation.task].append(conversation.reward == 1)
    assert [round(fmean(pass_hat(task, k) for task in runs.values()), 4) for k in (1, 2, 3, 4)] == [
        0.49,
        0.3867,
        0.34,
        0.32,
    ]


def test_pass_at_and_the_tests_agree_with_scipy():
    assert pass_at([True, False, False, False], 2) == 0.5
    for wins, losses in [(0, 7), (5, 5), (12, 3), (1, 0)]:
        assert sign_test([1] * wins + [-1] * losses + [0] * 4) == pytest.approx(binomtest(wins, wins + losses).pvalue)
    values = np.random.default_rng(1).random(40)
    expected = bootstrap([values], np.mean, method="percentile", rng=2).confidence_interval
    assert interval(values) == pytest.approx(tuple(expected), abs=0.005)
