"""Invented boundaries of the paper's number (590, in 147 tasks), whose true risk is known."""

import numpy as np
from scipy.special import expit

from pairctx.offline._train.corpus import Corpus
from pairctx.triggers import Signals, features

NAMES = list(features(Signals(tokens=0)))


def corpus(signal, seed, scale=1):
    """The corpus, and each boundary's true chance that one draw shows harm."""
    rng, size = np.random.default_rng(seed), 590 * scale
    tasks = np.sort(np.concatenate([np.arange(147 * scale), rng.integers(147 * scale, size=size - 147 * scale)]))
    index = np.arange(size) - np.searchsorted(tasks, tasks)
    columns = {name: rng.poisson(2, size) for name in NAMES}
    columns |= {name: rng.integers(2, size=size) for name in ("user_spoke_last", "last_call_wrote", "last_call_failed")}
    columns |= {
        "boundaries": index,
        "first_boundary": index == 0,
        "steps": 6 * (index + 1) + rng.integers(4, size=size),
    }
    columns |= {"tokens": rng.integers(2_000, 6_000, size), "last_observation_tokens": rng.integers(20, 1_500, size)}
    columns["has_written"] = columns["steps"] + rng.normal(0, 4, size) > 16
    task_effect = rng.normal(size=147 * scale)[tasks]
    if signal == "task":  # a feature that gives the task away, and says nothing about any other task
        columns["distinct_tools"] = rng.permutation(147 * scale)[tasks]
    logit = {
        "none": 0.5 * task_effect,
        "task": 2 * task_effect,
        "planted": 0.5 * (columns["literals_leaving"] - 2) + 0.8 * (columns["last_call_failed"] - 0.5),
        "phase": 0.5 * task_effect - 1.5 * (np.log1p(columns["steps"]) - 3),
    }[signal]
    risk = expit(logit - 2)
    draws = (rng.random((size, 4)) < risk[:, None]).astype(float)
    return Corpus(np.column_stack([columns[name] for name in NAMES]).astype(float), draws, tasks), risk
