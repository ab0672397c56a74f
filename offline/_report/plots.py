"""Plots, as data URLs for a self-contained page. Importing this loads matplotlib."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from .._episodes import Score
from .._train import Judgement, Point

_BLUE, _GREY = "#2166ac", "#8a94a3"


def training_plots(judgement: Judgement) -> str:
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    by_count, by_mass, calibration = figure.subplots(1, 3)
    frontiers = (
        (by_count, judgement.frontier_by_count, "Harmful boundaries"),
        (by_mass, judgement.frontier_by_mass, "Harm by mass"),
    )
    for axes, points, what in frontiers:
        xs = [point.x for point in points]
        axes.fill_between(
            xs, [p.y.low for p in points], [p.y.high for p in points], color=_BLUE, alpha=0.15, linewidth=0
        )
        axes.plot(xs, [point.y.value for point in points], color=_BLUE, label="model")
        axes.plot([0, 1], [1, 0], "--", color=_GREY, label="random")
        axes.axvline(judgement.retain, color=_GREY, linewidth=0.6)
        _finish(axes, "Compactions retained", f"{what} deferred")
    _error_bars(calibration, judgement.calibration, "model")
    calibration.plot([0, 1], [0, 1], "--", color=_GREY, label="perfect calibration")
    _finish(calibration, "Predicted risk", "Share that were harmful")
    return _url(figure)


def reliability_plot(series: dict[str, list[Score]]) -> str:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, scores in series.items():
        points = [Point.model_validate({"x": s.total_tokens, "y": _with_interval(s)}) for s in scores]
        # A legend hides a label that starts with an underscore, and reads one between dollar signs as mathematics.
        _error_bars(axes, sorted(points, key=lambda point: point.x), " " + name.replace("$", r"\$"))
    axes.set_ylim(-0.03, 1.03)
    _finish(axes, "Tokens a run, the compressor's included", f"Pass^{next(iter(series.values()))[0].runs}")
    return _url(figure)


def _with_interval(score: Score) -> dict[str, float]:
    return dict(zip(("value", "low", "high"), (score.pass_hat[-1], *score.pass_hat_interval), strict=True))


def _error_bars(axes: Any, points: Sequence[Point], label: str) -> None:
    spread = [[max(0, p.y.value - p.y.low) for p in points], [max(0, p.y.high - p.y.value) for p in points]]
    axes.errorbar(
        [p.x for p in points], [p.y.value for p in points], spread, marker="o", capsize=3, elinewidth=0.7, label=label
    )


def _finish(axes: Any, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def _url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
