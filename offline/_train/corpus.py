"""Replayed boundaries as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pairctx.triggers._features import FEATURES

from .._replay import Effect, equally_drawn

Array = NDArray[Any]
_LABELS = {"burden": "dU3", "hazard": "hazard", "steps": "burden"}
_LEAST_TASKS, _LEAST_TASKS_A_CLASS = 8, 3


@dataclass(frozen=True)
class Corpus:
    features: Array
    """A row for each boundary, and a column for each of FEATURES."""
    draws: Array
    """The label from each pair."""
    tasks: Array
    """Numbered from 0."""

    @classmethod
    def of(cls, effects: Sequence[Effect], label: str) -> "Corpus":
        singles = [[replace(effect, pairs=[pair]) for pair in effect.pairs] for effect in equally_drawn(effects)]
        return cls(
            np.array([[effect.case.boundary.features[name] for name in FEATURES] for effect in effects], dtype=float),
            np.array([[one.figures()[_LABELS[label]] for one in row] for row in singles], dtype=float),
            np.unique([effect.case.task for effect in effects], return_inverse=True)[1],
        )

    @property
    def labels(self) -> Array:
        return np.asarray(self.draws.mean(axis=1).round(9))

    @property
    def harmful(self) -> Array:
        return self.labels > 0

    def column(self, name: str) -> Array:
        return self.features[:, FEATURES.index(name)]

    def require_enough(self) -> None:
        if (tasks := len(set(self.tasks))) < _LEAST_TASKS:
            raise ValueError(
                f"the boundaries come from {tasks} tasks, and holding tasks out takes at least {_LEAST_TASKS}: "
                "record and replay more different tasks; a hundred or more is needed to see a weak signal"
            )
        for name, members in (("harmful", self.harmful), ("harmless", ~self.harmful)):
            if (found := len(set(self.tasks[members]))) < _LEAST_TASKS_A_CLASS:
                raise ValueError(
                    f"{found} of the {tasks} tasks have a {name} boundary by this label, and learning takes at least "
                    f"{_LEAST_TASKS_A_CLASS} of each class: record and replay more tasks or other budgets, "
                    "or try another --label"
                )
