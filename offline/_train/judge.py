"""Fit one model, and judge the procedure that fitted it."""

from typing import Any

import numpy as np

from pairctx.triggers import RiskModel

from .corpus import Array, Corpus
from .judgement import Figure, Judgement, Point
from .learners import HeldOut, fit, hold_out
from .measures import auroc, frontier, share, slope, task_weights

_SPLITS = 200
_GRID = np.linspace(0, 1, 21)


def judge(
    corpus: Corpus,
    *,
    retain: float = 0.8,
    audit: str = "has_written",
    seed: int = 0,
    label: str = "burden",
    mode: str = "live",
) -> tuple[RiskModel, Judgement]:
    corpus.require_enough()
    model, held = fit(corpus.features, corpus.harmful, corpus.tasks, retain, seed), hold_out(corpus, retain, seed)
    drawn = task_weights(corpus.tasks, seed)
    weights, harmful, mass = drawn[:, corpus.tasks], corpus.harmful, np.maximum(corpus.labels, 0)
    figures = {
        "auroc": auroc(held.scores, harmful, weights),
        "brier": share((held.scores - harmful) ** 2, np.ones(len(mass)), weights),
        **_replicate(corpus, held.scores, weights, seed),
        **_advantages(held, harmful, mass, weights),
        **_by_order(corpus, held.scores, weights),
        **_audit(corpus, audit, drawn),
    }
    low, high = np.percentile(corpus.column("tokens"), [10, 90])
    judgement = Judgement(
        label=label,
        mode=mode,
        boundaries=len(mass),
        tasks=len(drawn[0]),
        pairs=corpus.draws.shape[1],
        harmful=int(harmful.sum()),
        learner=model.learner,
        learners_in_folds=held.learners,
        threshold=model.threshold,
        retain=retain,
        figures={name: _figure(values) for name, values in figures.items()},
        audited=audit,
        one_budget=bool(high <= 1.4 * low),
        frontier_by_count=_points(_GRID, frontier(held.scores, harmful, weights, _GRID).T),
        frontier_by_mass=_points(_GRID, frontier(held.scores, mass, weights, _GRID).T),
        calibration=_calibration(held.scores, harmful, weights),
    )
    judgement.has_evidence, judgement.verdict = _verdict(judgement)
    facts = judgement.model_dump(include={"label", "mode", "boundaries", "tasks", "pairs", "harmful", "retain"})
    return model.model_copy(
        update={"trained_on": facts, "has_evidence": judgement.has_evidence, "verdict": judgement.verdict}
    ), judgement


def _advantages(held: HeldOut, harmful: Array, mass: Array, weights: Array) -> dict[str, Array]:
    """A rule that defers at random avoids as large a share of the harm as it defers."""
    deferred, by_tokens = (
        share(rule, np.ones(len(mass)), weights) for rule in (held.deferred, held.deferred_by_tokens)
    )
    figures = {"retained": 1 - deferred}
    for suffix, harm in (("", harmful), ("_mass", mass)):
        avoided = figures[f"avoided{suffix}"] = share(held.deferred, harm, weights)
        figures[f"over_random{suffix}"] = avoided - deferred
        figures[f"over_tokens{suffix}"] = (avoided - deferred) - (
            share(held.deferred_by_tokens, harm, weights) - by_tokens
        )
    return figures


def _replicate(corpus: Corpus, scores: Array, weights: Array, seed: int) -> dict[str, Array]:
    """How well a boundary's own draws predict each other: a yardstick for any model."""
    half, rng = corpus.draws.shape[1] // 2, np.random.default_rng(seed)
    if not half:
        return dict.fromkeys(("replicate", "auroc_on_a_half"), np.array([np.nan]))
    own, modelled = [], []
    for resamples in np.array_split(weights[1:], _SPLITS):
        shuffled, rows = rng.permuted(corpus.draws, axis=1), np.vstack([weights[:1], resamples])
        other = shuffled[:, half:].mean(axis=1).round(9) > 0
        own.append(auroc(shuffled[:, :half].mean(axis=1).round(9), other, rows))
        modelled.append(auroc(scores, other, rows))

    def pooled(splits: list[Array]) -> Array:
        values = [split[0] for split in splits if not np.isnan(split[0])]
        return np.concatenate([[np.mean(values) if values else np.nan], *(split[1:] for split in splits)])

    return {"replicate": pooled(own), "auroc_on_a_half": pooled(modelled)}


def _by_order(corpus: Corpus, scores: Array, weights: Array) -> dict[str, Array]:
    first, figures = corpus.column("first_boundary"), {}
    for name, members in (("first", first), ("later", 1 - first)):
        figures[f"harmful_{name}"] = share(corpus.harmful, members, weights)
        figures[f"auroc_{name}"] = auroc(scores, corpus.harmful, weights * members)
    return figures | {"first_minus_later": figures["harmful_first"] - figures["harmful_later"]}


def _audit(corpus: Corpus, name: str, drawn: Array) -> dict[str, Array]:
    """The change in the label with the feature: from 0 to 1 for a flag, else for one standard deviation."""
    feature = corpus.column(name)
    feature = feature if set(feature) <= {0, 1} else feature / (feature.std() or 1)
    phase = [np.log1p(corpus.column("steps")), corpus.column("first_boundary")]
    return {
        "raw_contrast": slope(corpus.labels, feature, [], corpus.tasks, drawn, fixed_effects=False),
        "controlled_contrast": slope(corpus.labels, feature, phase, corpus.tasks, drawn, fixed_effects=True),
    }


def _calibration(scores: Array, harmful: Array, weights: Array) -> list[Point]:
    bins = np.digitize(scores, np.quantile(scores, [0.2, 0.4, 0.6, 0.8]))
    groups = [(bins == number).astype(float) for number in np.unique(bins)]
    return _points(
        [np.average(scores, weights=group) for group in groups], [share(harmful, group, weights) for group in groups]
    )


def _points(xs: Any, ys: Any) -> list[Point]:
    return [Point(x=x, y=figure) for x, y in zip(xs, ys, strict=True) if (figure := _figure(y))]


def _figure(values: Array) -> Figure | None:
    if np.isnan(values[0]) or np.isnan(values[1:]).all():
        return None
    low, high = np.nanpercentile(values[1:], [2.5, 97.5]).round(12)
    return Figure(value=values[0], low=low, high=high)


def _verdict(judgement: Judgement) -> tuple[bool, str]:
    rivals = {"over_random": "random", "over_tokens": "a token-count rule"}
    unbeaten = [rival for name, rival in rivals.items() if not ((figure := judgement.figures[name]) and figure.low > 0)]
    if unbeaten:
        parts = [f"There is no evidence that this model is better than {' or '.join(unbeaten)}. Keep the plain budget."]
    else:
        parts = ["On held-out tasks this model is better than random and than a token-count rule."]
    if (retained := judgement.figures["retained"]) and retained.value == 1:
        parts.append("It deferred nothing, since its riskiest group is larger than --retain allows.")
    if judgement.one_budget:
        parts.append("All boundaries sit just over one budget, which makes the comparison with token counts weak.")
    parts.append("Deferring moves a boundary and does not remove it, so the final test is pairctx compare or a canary.")
    return not unbeaten, " ".join(parts)
