from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest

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


def test_pass_at():
    assert pass_at([True, False, False, False], 2) == 0.5


@pytest.mark.parametrize(
    ("wins", "losses", "p"), [(0, 7, 2 / 2**7), (5, 5, 1), (12, 3, 2 * 576 / 2**15), (1, 0, 1), (0, 0, 1)]
)
def test_the_sign_test_is_exact_and_ignores_ties(wins, losses, p):
    assert sign_test([1] * wins + [-1] * losses + [0] * 4) == pytest.approx(p)


def test_the_interval_is_close_to_the_normal_one_and_takes_a_single_task():
    values = np.random.default_rng(1).random(40)
    margin = 1.96 * values.std() / 40**0.5
    assert interval(values) == pytest.approx((values.mean() - margin, values.mean() + margin), abs=0.005)
    assert interval([0.5]) == interval([0.5, 0.5]) == (0.5, 0.5)
