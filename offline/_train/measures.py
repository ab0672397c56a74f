"""Statistics of weighted boundaries. A row of weights is one resample of the tasks."""

import numpy as np

from .corpus import Array

RESAMPLES = 1_000


def task_weights(tasks: Array, seed: int) -> Array:
    """How often each task is drawn. The first row is the data as it is."""
    count = tasks.max() + 1
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), drawn])


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where a resample has nothing to divide by."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def auroc(scores: Array, harmful: Array, weights: Array | None = None) -> Array:
    """The chance that a harmful boundary scores above a harmless one. Ties count half."""
    weights = np.ones(len(scores)) if weights is None else weights
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    positive, negative = (
        np.add.reduceat((weights * side)[..., order], starts, axis=-1) for side in (harmful, ~harmful)
    )
    below = np.cumsum(negative, axis=-1) - negative / 2
    return ratio((positive * below).sum(axis=-1), positive.sum(axis=-1) * negative.sum(axis=-1))


def share(part: Array, of: Array, weights: Array) -> Array:
    return ratio(weights @ (part * of), weights @ of)


def frontier(scores: Array, harm: Array, weights: Array, retained: Array) -> Array:
    """The share of harm avoided at each share of compactions retained, deferring the highest scores first."""
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)  # equal scores go together
    curves = []
    for row in weights[:, order]:
        deferred, avoided = (np.append(0, np.cumsum(row * amount)[ends]) for amount in (1, harm[order]))
        curves.append(np.interp(1 - retained, deferred / deferred[-1], ratio(avoided, avoided[-1])))
    return np.array(curves)


def slope(
    outcome: Array, feature: Array, controls: list[Array], tasks: Array, drawn: Array, *, fixed_effects: bool
) -> Array:
    """The feature's coefficient in a regression, for each resample; NaN where the controls leave it no variation."""
    columns = np.column_stack([outcome, feature, *controls]).astype(float)
    if fixed_effects:
        means = np.stack([np.bincount(tasks, column) for column in columns.T], axis=1) / np.bincount(tasks)[:, None]
        columns -= means[tasks]
    else:
        columns = np.column_stack([columns, np.ones(len(tasks))])
    by_task = np.zeros((tasks.max() + 1, columns.shape[1], columns.shape[1]))
    np.add.at(by_task, tasks, columns[:, :, None] * columns[:, None, :])
    moments = np.tensordot(drawn, by_task, 1)
    # What is left of the outcome and the feature once the controls are taken out.
    left = moments[:, :2, :2] - moments[:, :2, 2:] @ np.linalg.pinv(moments[:, 2:, 2:], 1e-10) @ moments[:, 2:, :2]
    return ratio(left[:, 0, 1], np.where(left[:, 1, 1] > 1e-8 * len(tasks), left[:, 1, 1], 0))
