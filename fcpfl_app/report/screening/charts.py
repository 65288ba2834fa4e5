"""A screening report's charts."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.metrics.results.clinical import Point
from fcpfl_app.report.chart import (
    COLOURS,
    GREY,
    Chart,
    as_chart,
    label_rows,
    line_styles,
    new_figure,
    whisker,
)
from fcpfl_app.report.screening.finding import best


def draw(results: ScreeningResults) -> dict[str, Chart]:
    charts = {"scores": _scores(results)}
    for paradigm, found in results.clinical.items():
        if any(found.reliability.values()):
            charts[f"reliability-{paradigm}"] = _reliability(found.reliability)
        if points := found.predicted_against_true:
            charts[f"predicted-{paradigm}"] = _predicted(points, str(results.target))
    return charts


@as_chart
def _scores(results: ScreeningResults) -> Figure:
    scores = {**{name: best(results, name) for name in results.chosen}, **results.baselines_overall}
    figure = new_figure(0.9 + 0.3 * len(scores))
    axes, scale = figure.subplots(), 1 if results.target else 100
    for row, (name, score) in enumerate(scores.items()):
        colour, marker = (COLOURS[0], "o") if name in results.chosen else (GREY, "s")
        whisker(
            axes, row, score.value, score.ci95, scale, color=colour, marker=marker, clip_on=False
        )
    label_rows(axes, list(scores))
    if results.target:
        axes.set(xlabel="Test RMSE (lower is better)", xlim=(0, None))
    else:
        axes.set(xlabel="Test macro-F1 (%)", xlim=(0, 100))
    return figure


def _areas(points: Sequence[Point], most: int) -> list[float]:
    return [25 + 130 * point.count / most for point in points]


@as_chart
def _reliability(by_label: Mapping[str, Sequence[Point]]) -> Figure:
    figure = new_figure(4.2 + 0.2 * (len(by_label) // 2))
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.8)
    most, lines = max(point.count for points in by_label.values() for point in points), []
    for points, style in zip(by_label.values(), line_styles(), strict=False):
        x, y = [100 * point.x for point in points], [100 * point.y for point in points]
        lines += axes.plot(x, y, **style, clip_on=False)
        look = {key: style[key] for key in ("color", "marker")}
        axes.scatter(x, y, _areas(points, most), **look, clip_on=False)
    axes.set(xlabel="Probability given (%)", ylabel="Had the label (%)")
    axes.set(xlim=(0, 100), ylim=(0, 100))
    figure.legend(lines, list(by_label), loc="outside lower center", ncols=2)
    return figure


@as_chart
def _predicted(points: Sequence[Point], target: str) -> Figure:
    figure = new_figure(4.0)
    axes = figure.subplots()
    x, y, spread = np.array([(point.x, point.y, point.y_sd) for point in points]).T
    ends = [min(x.min(), (y - spread).min()), max(x.max(), (y + spread).max())]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    axes.errorbar(x, y, spread, linestyle="none", color=COLOURS[0])
    axes.scatter(x, y, _areas(points, max(point.count for point in points)), color=COLOURS[0])
    axes.set(xlabel=f"True {target}", ylabel=f"Predicted {target}")
    return figure
