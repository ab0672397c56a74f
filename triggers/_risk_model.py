"""A fitted risk model: plain, versioned data, scored without scikit-learn."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ._features import FEATURES
from ._format_1 import features_from
from ._limits import MOST_RISK_MODEL_BYTES, parse_json, read_limited
from ._log import log
from ._problems import first_problem

FORMAT = 2
"""The newest format, which training writes."""
_MOST_NAMES_IN_ERROR = 5
_MOST_DRIVERS = 3
_LOWEST_LOGIT = -700  # much lower, and math.exp overflows

Split = tuple[int, float, int, int]
"""A split holds a feature's position, a threshold, the node for values up to it, and the node for values above."""


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Node(_Data):
    value: float
    """At a leaf, this is what the tree adds to the score. At a split, it is the mean of the leaves below."""
    split: Split | None = None


class RiskModel(_Data):
    """Estimates the chance that compacting now does harm. `train_trigger` fits one, and writes it as JSON.

    It is plain data, and using it needs no scikit-learn. The score is the sum of `bias`, of `weight * (log1p(feature) -
    centre)` for each feature, and of one leaf from each tree.
    """

    format: int = 1
    """This is the version of the file's format. A model of format 1 knows a call by its tool's name alone."""
    features: tuple[str, ...] = FEATURES
    """These are the features' names, in order. A model whose features are not this release's is refused."""
    learner: str
    """This names the kind of model that was fitted."""
    link: Literal["identity", "logistic"]
    """With "logistic", the sum goes through the logistic function. With "identity", it is the score as it is."""
    bias: float = 0
    """The sum starts from this."""
    weights: tuple[float, ...] = ()
    """This has a weight for each feature, or is empty in a model of trees."""
    centres: tuple[float, ...] = ()
    """This has a centre for each weight."""
    trees: tuple[Annotated[tuple[Node, ...], Field(min_length=1)], ...] = ()
    """Each tree is a list of nodes, with its root first."""
    threshold: float
    """A `RiskTrigger` defers at a score of this or more."""
    trained_on: dict[str, Any] = {}
    """This describes the data that the model was fitted to."""
    has_evidence: bool = False
    """This says whether it beat random deferral, a token-count rule and a plain budget on held-out tasks."""
    verdict: str = ""
    """This is what training concluded, in words."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.features != FEATURES:
            mismatched = sorted(set(self.features) ^ set(FEATURES))
            names = ", ".join(mismatched[:_MOST_NAMES_IN_ERROR]) if mismatched else "their order"
            raise ValueError(f"its features do not match this release's ({names}); train it again")
        if len(self.weights) != len(self.centres) or len(self.weights) not in (0, len(FEATURES)):
            raise ValueError("it needs one weight and one centre for each feature, or none")
        for tree in self.trees:
            _check_tree(tree)
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "RiskModel":
        """Read a model from a file. One that has no evidence is loaded too, and a warning is logged.

        Args:
            path: The JSON file that `train_trigger` wrote.

        Raises:
            ValueError: The file cannot be read, or is not a model that this release can use.
        """
        try:
            data = parse_json(read_limited(path, MOST_RISK_MODEL_BYTES).decode("utf-8-sig"))
            found = data.get("format") if isinstance(data, dict) else None
            if found not in (1, FORMAT):
                raise ValueError(f"it has format {found!r}; this release reads formats 1 and {FORMAT}")
            # A file that names no features must not be taken to have this release's.
            model = cls.model_validate({"features": (), **data})
        except ValidationError as error:
            raise ValueError(f"{path} is not a usable risk model: {first_problem(error)}") from None
        except (ValueError, OSError) as error:
            raise ValueError(f"{path} is not a usable risk model: {error}") from None
        if not model.has_evidence:
            log(logging.WARNING, "pairctx.risk.unproven", model=str(path), verdict=model.verdict)
        return model

    def __str__(self) -> str:
        """Return the model as its file holds it."""
        return json.dumps(self.model_dump(), indent=1) + "\n"

    @cached_property
    def hash(self) -> str:
        """This is a digest of the fields that affect decisions. Notes on how the model was trained are left out."""
        fields = self.model_dump(exclude={"trained_on", "has_evidence", "verdict"})
        return hashlib.blake2b(json.dumps(fields).encode(), digest_size=6).hexdigest()

    def score(self, features: Mapping[str, float]) -> float:
        """Estimate the chance that compacting now does harm.

        Args:
            features: What `features(signals)` returns for the step.
        """
        return self._explain(features)[0]

    @cached_property
    def _features_read(self) -> frozenset[str]:
        """One of format 1 reads each under another name."""
        weighed = {name for name, weight in zip(self.features, self.weights, strict=False) if weight}
        split = {self.features[node.split[0]] for tree in self.trees for node in tree if node.split}
        return frozenset(self.features if self.format == 1 else weighed | split)

    @cached_property
    def _usual_score(self) -> float:
        """The score of an average boundary among those that it was fitted to."""
        total = self.bias + sum(tree[0].value for tree in self.trees)
        return _logistic(total) if self.link == "logistic" else total

    def _explain(self, features: Mapping[str, float]) -> tuple[float, dict[str, float]]:
        """Return the score, and how far each feature moved it from the average before the link was applied."""
        if self.format == 1:
            features = features_from(features)
        values = [features[name] for name in self.features]
        shifts = self._linear_shifts(values)
        total = self.bias + sum(shifts)

        for tree in self.trees:
            node = tree[0]
            while node.split:
                feature, threshold, left, right = node.split
                child = tree[left if values[feature] <= threshold else right]
                shifts[feature] += child.value - node.value
                node = child
            total += node.value

        score = _logistic(total) if self.link == "logistic" else total
        return score, dict(zip(self.features, shifts, strict=True))

    def _linear_shifts(self, values: list[float]) -> list[float]:
        if not self.weights:
            return [0.0] * len(values)
        terms = zip(self.weights, values, self.centres, strict=False)
        return [weight * (math.log1p(value) - centre) for weight, value, centre in terms]


def drivers_among(shifts: Mapping[str, float]) -> tuple[str, ...]:
    """Describe the features that moved a score most, strongest first."""
    moved = sorted((name for name, shift in shifts.items() if shift), key=lambda name: -abs(shifts[name]))
    return tuple(f"{name} {shifts[name]:+.2f}" for name in moved[:_MOST_DRIVERS])


def _logistic(logit: float) -> float:
    return 1 / (1 + math.exp(-max(logit, _LOWEST_LOGIT)))


def _check_tree(tree: tuple[Node, ...]) -> None:
    for position, node in enumerate(tree):
        if not node.split:
            continue
        feature, _, left, right = node.split
        has_feature = 0 <= feature < len(FEATURES)
        # Children come after their parent, so that every walk down the tree ends.
        has_children = position < left < len(tree) and position < right < len(tree)
        if not (has_feature and has_children):
            raise ValueError("a tree refers to a feature or a node that is not there")
