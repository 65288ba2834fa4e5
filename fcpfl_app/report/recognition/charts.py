"""A recognition report's charts."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fcpfl_app.metrics.results import Comparison, RecognitionResults
from fcpfl_app.metrics.results.common import ConfigValue
from fcpfl_app.metrics.results.recognition import Sweep, SweepScore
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
from fcpfl_app.report.recognition.lead import Lead, lead_of

Series = list[tuple[ConfigValue, SweepScore]]  # one method, at each value of a sweep
_LEAST_POINTS = 4  # of error rate, on the chart of rounds


def draw(results: RecognitionResults) -> dict[str, Chart]:
    """The charts that these results allow, by the names that the template knows."""
    lead = lead_of(results)
    charts = {
        f"against-{name}": _forest(table, name, lead)
        for name, table in results.comparisons.items()
        if table and name in (results.exported, results.reference)
    }
    histories = {
        name: method.history
        for name, method in results.methods.items()
        if len(method.history) > 1 and not method.same_as
    }
    curves = {
        name: {entry.round: found for entry in history if (found := lead.on_dev(entry)) is not None}
        for name, history in histories.items()
    }
    if curves and all(len(curves[name]) == len(history) for name, history in histories.items()):
        kept = {name: results.methods[name].best_round for name in curves}
        charts["rounds"] = _by_round(curves, kept, lead)
    if sweep := results.sweep:
        if places := _positions(sweep):
            charts["sweep-numbers"] = _over_numbers(sweep, places, lead)
        else:
            charts["sweep-choices"] = _over_choices(sweep, lead)
    return charts


@as_chart
def _forest(comparisons: Mapping[str, Comparison], reference: str, lead: Lead) -> Figure:
    figure = new_figure(0.9 + 0.27 * len(comparisons))
    axes = figure.subplots()
    for row, entry in enumerate(map(lead.test, comparisons.values())):
        clear = entry.verdict in ("better", "worse")
        colour, face = (COLOURS[0], COLOURS[0]) if clear else (GREY, "white")
        whisker(axes, row, entry.difference, entry.ci95, color=colour, marker="o", mfc=face)
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    label_rows(axes, list(comparisons))
    axes.set_xlabel(f"{lead.name} minus {reference}'s, in points")
    return figure


@as_chart
def _by_round(
    curves: Mapping[str, Mapping[int, float]], kept: Mapping[str, int | None], lead: Lead
) -> Figure:
    figure = new_figure(3 + 0.22 * -(-len(curves) // 3))
    axes = figure.subplots()
    for (name, curve), style in zip(curves.items(), line_styles(), strict=False):
        axes.plot(list(curve), [100 * wer for wer in curve.values()], label=name, **style)
        if (best := kept[name]) is not None and best in curve:
            ring = {"marker": "o", "markersize": 13, "mfc": "none", "color": style["color"]}
            axes.plot(best, 100 * curve[best], gid=f"kept-round-{best}", clip_on=False, **ring)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    low, high = axes.get_ylim()
    if high - low < _LEAST_POINTS:  # or two words of chance would fill the chart
        low = max(0, (low + high - _LEAST_POINTS) / 2)
        axes.set_ylim(low, low + _LEAST_POINTS)
    axes.set(xlabel="Round (0 is the start)", ylabel=f"Dev {lead.name} (%)")
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3, fontsize=9)
    return figure


def _series(sweep: Sweep) -> dict[str, Series]:
    series: dict[str, Series] = {}
    for point in sweep.points:
        for name, method in point.methods.items():
            series.setdefault(name, []).append((point.value, method))
    return series


def _label(name: str, points: Series) -> str:
    clustering = points[0][1].clustering
    return f"{name} ({'soft' if clustering.fuzzifier else 'hard'})" if clustering else name


def _positions(sweep: Sweep) -> dict[ConfigValue, float] | None:
    """Where each value lies on a number line, if they all do. "auto" lies at its threshold."""
    found: dict[ConfigValue, float] = {}
    for point in sweep.points:
        place: ConfigValue | None = point.value
        if (sweep.key, place) == ("membership-threshold", "auto"):
            used = [m.clustering.threshold for m in point.methods.values() if m.clustering]
            place = next(filter(None, used), None)
        if place is None or isinstance(place, bool | str):
            return None
        found[point.value] = place
    return found


@as_chart
def _over_numbers(sweep: Sweep, places: Mapping[ConfigValue, float], lead: Lead) -> Figure:
    """The paper's Fig. 2 for clusters, and its Fig. 3 for the threshold."""
    series = _series(sweep)
    lower, title = "mean_members", "Utterances per cluster"
    if sweep.key == "membership-threshold":
        lower, title = "primary_valid_ratio", "Primary/valid ratio"
    clustered = any(m.clustering for points in series.values() for _, m in points)
    figure = new_figure(5 if clustered else 3.2)
    panels = figure.subplots(1 + clustered, sharex=True, squeeze=False)[:, 0]
    for (name, points), style in zip(series.items(), line_styles(), strict=False):
        placed = sorted(((places[value], m) for value, m in points), key=lambda point: point[0])
        rates = [(place, 100 * found) for place, m in placed if (found := lead.of(m)) is not None]
        panels[0].plot(*zip(*rates, strict=True), label=_label(name, points), **style)
        if sizes := [(place, getattr(m.clustering, lower)) for place, m in placed if m.clustering]:
            panels[1].plot(*zip(*sizes, strict=True), **style)
    for axes, label in zip(panels, (f"Test {lead.name} (%)", title), strict=False):
        axes.set_ylabel(label)
        axes.grid(axis="y")
    if all(isinstance(point.value, int) for point in sweep.points):
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[-1].set_xlabel(sweep.key)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@as_chart
def _over_choices(sweep: Sweep, lead: Lead) -> Figure:
    series, values = _series(sweep), [point.value for point in sweep.points]
    figure = new_figure(1.2 + len(values) * (0.15 + 0.14 * len(series)))
    axes = figure.subplots()
    styled = zip(series.items(), line_styles(), strict=False)
    for index, ((name, points), style) in enumerate(styled):
        shift = (index - (len(series) - 1) / 2) * 0.6 / len(series)
        for number, (value, method) in enumerate(points):
            label = None if number else _label(name, points)
            row = values.index(value) + shift
            if (found := lead.of(method)) is not None:
                whisker(axes, row, found, lead.interval(method), label=label, **style)
    label_rows(axes, [str(value)[-24:] for value in values])
    axes.set_xlabel(f"Test {lead.name} (%)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure
