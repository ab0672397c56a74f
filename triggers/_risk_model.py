"""A fitted risk model: plain, versioned data, scored without scikit-learn."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ._features import FEATURES
from ._log import log

_FORMAT = 1
Split = tuple[int, float, int, int]
"""A feature's position, a threshold, and the nodes for at most that and for more."""


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Node(_Data):
    value: float
    """What a leaf adds to the score; at a split, the mean of the leaves below."""
    split: Split | None = None


class RiskModel(_Data):
    """The score is `bias`, plus `weights` times each feature's log1p less its `centre`, plus a leaf of each tree."""

    format: int = _FORMAT
    features: tuple[str, ...] = FEATURES
    learner: str
    link: Literal["identity", "logistic"]
    bias: float = 0
    weights: tuple[float, ...] = ()
    centres: tuple[float, ...] = ()
    trees: tuple[Annotated[tuple[Node, ...], Field(min_length=1)], ...] = ()
    threshold: float
    trained_on: dict[str, Any] = {}
    has_evidence: bool = False
    """Whether it beat both random deferral and a token-count rule on held-out tasks."""
    verdict: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.features != FEATURES:
            odd = sorted(set(self.features) ^ set(FEATURES)) or ["their order"]
            raise ValueError(f"its features do not match this release's ({', '.join(odd[:5])}); train it again")
        if not len(self.weights) == len(self.centres) in (0, len(FEATURES)):
            raise ValueError("it needs one weight and one centre for each feature, or none")
        for tree in self.trees:
            for at, (feature, _, left, right) in ((at, node.split) for at, node in enumerate(tree) if node.split):
                if not (0 <= feature < len(FEATURES) and at < left < len(tree) and at < right < len(tree)):
                    raise ValueError("a tree refers to a feature or a node that is not there")
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "RiskModel":
        try:
            data = json.loads(Path(path).read_text("utf-8-sig"))
            if (found := data.get("format") if isinstance(data, dict) else None) != _FORMAT:
                raise ValueError(f"it has format {found!r}; this release reads format {_FORMAT}")
            model = cls.model_validate({"features": (), **data})
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
            raise ValueError(f"{path} is not a usable risk model: {cause}") from None
        except (ValueError, OSError, RecursionError) as error:
            raise ValueError(f"{path} is not a usable risk model: {error}") from None
        if not model.has_evidence:
            log(logging.WARNING, "pairctx.risk.unproven", model=str(path), verdict=model.verdict)
        return model

    def __str__(self) -> str:
        """The model as its file holds it."""
        return json.dumps(self.model_dump(), indent=1) + "\n"

    @cached_property
    def hash(self) -> str:
        acting = self.model_dump(exclude={"trained_on", "has_evidence", "verdict"})
        return hashlib.blake2b(json.dumps(acting).encode(), digest_size=6).hexdigest()

    def score(self, features: Mapping[str, float]) -> float:
        """The estimated chance that compacting now does harm."""
        return self._explain(features)[0]

    def _explain(self, features: Mapping[str, float]) -> tuple[float, dict[str, float]]:
        """The score, and how far each feature moved it from the average, before the link."""
        values = [features[name] for name in self.features]
        shifts = [w * (math.log1p(v) - c) for w, v, c in zip(self.weights, values, self.centres, strict=False)]
        total, shifts = self.bias + sum(shifts), shifts or [0.0] * len(values)
        for tree in self.trees:
            node = tree[0]
            while node.split:
                feature, threshold, left, right = node.split
                child = tree[left if values[feature] <= threshold else right]
                shifts[feature] += child.value - node.value
                node = child
            total += node.value
        score = 1 / (1 + math.exp(-max(total, -700))) if self.link == "logistic" else total
        return score, dict(zip(self.features, shifts, strict=True))
