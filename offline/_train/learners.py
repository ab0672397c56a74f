"""The four learners, the choice among them, and the same procedure run with whole tasks held out."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pairctx.triggers import RiskModel
from pairctx.triggers._features import FEATURES
from pairctx.triggers._risk_model import Node

from .corpus import Array, Corpus
from .measures import auroc

# The simplest first, since the first wins a tie.
LEARNERS: dict[str, Callable[[], Any]] = {
    "stump": lambda: DecisionTreeClassifier(max_depth=1, min_samples_leaf=0.05, random_state=0),
    "tree": lambda: DecisionTreeClassifier(max_depth=2, min_samples_leaf=0.05, random_state=0),
    "logistic": lambda: make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), LogisticRegression(C=0.1)),
    "boosted": lambda: GradientBoostingClassifier(n_estimators=50, max_depth=2, min_samples_leaf=0.02, random_state=0),
}


@dataclass(frozen=True)
class HeldOut:
    """For each boundary, what a model that never saw its task did."""

    scores: Array
    deferred: Array
    deferred_by_tokens: Array
    """By a token-count rule that defers as many in each fold. Equal counts share their places."""
    learners: list[str]


def fit(features: Array, harmful: Array, tasks: Array, retain: float, seed: int) -> RiskModel:
    """The whole procedure: choose a learner on inner folds, fit it, and set its threshold."""
    if len(set(harmful)) < 2:
        return RiskModel(learner="constant", link="identity", bias=float(harmful[0]), threshold=2)
    usable = [(a, b) for a, b in _folds(harmful, tasks, 3, seed) if len(set(harmful[a])) == len(set(harmful[b])) == 2]

    def merit(name: str) -> float:
        fits = ((LEARNERS[name]().fit(features[a], harmful[a]), b) for a, b in usable)
        return sum(float(auroc(learner.predict_proba(features[b])[:, 1], harmful[b])) for learner, b in fits)

    best = max(LEARNERS, key=merit)
    model = as_data(best, LEARNERS[best]().fit(features, harmful))
    return model.model_copy(update={"threshold": threshold_for(scores_of(model, features), retain)})


def hold_out(corpus: Corpus, retain: float, seed: int) -> HeldOut:
    harmful, tokens, learners = corpus.harmful, corpus.column("tokens"), []
    scores, deferred, by_tokens = (np.zeros(len(harmful)) for _ in range(3))
    for train, test in _folds(harmful, corpus.tasks, 5, seed):
        model = fit(corpus.features[train], harmful[train], corpus.tasks[train], retain, seed)
        scores[test] = scores_of(model, corpus.features[test])
        deferred[test] = scores[test] >= model.threshold
        direction = -1 if auroc(tokens[train], harmful[train]) < 0.5 else 1
        by_tokens[test] = _highest(direction * tokens[test], deferred[test].sum())
        learners.append(model.learner)
    return HeldOut(scores, deferred, by_tokens, learners)


def threshold_for(scores: Array, retain: float) -> float:
    """The lowest score such that at least `retain` of them lie below it, or just above them all."""
    ordered = np.sort(scores)
    higher = ordered[ordered > ordered[math.ceil(round(retain * len(ordered), 9)) - 1]]
    return float(higher[0]) if len(higher) else math.nextafter(ordered[-1], math.inf)


def scores_of(model: RiskModel, features: Array) -> Array:
    """By the scorer that will serve, so that the threshold divides them as it will in production."""
    return np.array([model.score(dict(zip(FEATURES, row, strict=True))) for row in features.tolist()])


def as_data(name: str, learner: Any) -> RiskModel:
    fields: dict[str, Any]
    if name == "logistic":
        _, scaler, linear = learner
        weights = linear.coef_[0] / scaler.scale_
        fields = {"bias": linear.intercept_[0], "weights": weights.tolist(), "centres": scaler.mean_.tolist()}
    elif name == "boosted":
        prior = learner.init_.class_prior_[1]
        trees = [
            _nodes(stage.tree_, learner.learning_rate * stage.tree_.value[:, 0, 0]) for (stage,) in learner.estimators_
        ]
        fields = {"bias": math.log(prior / (1 - prior)), "trees": trees}
    else:
        fields = {"trees": [_nodes(learner.tree_, learner.tree_.value[:, 0, 1])]}
    return RiskModel(learner=name, link="identity" if name in ("stump", "tree") else "logistic", threshold=1, **fields)


def _nodes(tree: Any, leaf_values: Array) -> list[Node]:
    nodes: dict[int, Node] = {}
    for at in reversed(range(tree.node_count)):
        left, right = int(tree.children_left[at]), int(tree.children_right[at])
        if left < 0:
            nodes[at] = Node(value=leaf_values[at])
        else:
            mean = np.average([nodes[left].value, nodes[right].value], weights=tree.n_node_samples[[left, right]])
            nodes[at] = Node(value=float(mean), split=(int(tree.feature[at]), tree.threshold[at], left, right))
    return [nodes[at] for at in range(tree.node_count)]


def _folds(harmful: Array, tasks: Array, count: int, seed: int) -> list[tuple[Array, Array]]:
    count = min(count, len(set(tasks)), max(np.bincount(harmful)))
    if count < 2:
        return []
    with warnings.catch_warnings(action="ignore"):  # about a rare class, which the callers allow for
        folds = StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(tasks, harmful, tasks)
        return [(train, test) for train, test in folds if len(test)]


def _highest(values: Array, count: float) -> Array:
    _, group, sizes = np.unique(-values, return_inverse=True, return_counts=True)
    return np.asarray(np.clip((count - (np.cumsum(sizes) - sizes)) / sizes, 0, 1)[group])
