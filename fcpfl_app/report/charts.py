"""The report's figures, as inline SVG. No distinction rests on colour alone."""

import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from html import escape
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fcpfl_app.report.table import Record

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
_WIDTH = 4.6  # inches: narrow, so that the text is still legible on a phone
_STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fcpfl",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
P = ParamSpec("P")


def _as_svg(draw: Callable[P, tuple[Figure, str]]) -> Callable[P, str]:
    @wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE):
            figure, caption = draw(*arguments, **options)
            text = io.StringIO()
            blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            figure.savefig(text, format="svg", metadata=blank)
        svg = text.getvalue()
        svg = f'<svg role="img" aria-label="{escape(caption)}"' + svg[svg.index("<svg") + 4 :]
        return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"

    return render


def _figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def _styles() -> Iterator[dict[str, Any]]:
    cycles = map(itertools.cycle, (_COLOURS, "os^DvPX<>*hp", ("-", "--", ":")))
    for colour, marker, line in zip(*cycles, strict=False):
        yield {"color": colour, "marker": marker, "linestyle": line, "markersize": 5}


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _whisker(
    axes: Axes, row: float, value: float, bounds: list[float] | None, **style: Any
) -> None:
    if bounds:
        axes.plot([100 * bound for bound in bounds], [row, row], color=style["color"])
    axes.plot(100 * value, row, **{**style, "linestyle": "none"})


@_as_svg
def forest(comparisons: Record, reference: str) -> tuple[Figure, str]:
    figure = _figure(0.9 + 0.27 * len(comparisons))
    axes = figure.subplots()
    for row, entry in enumerate(comparisons.values()):
        clear = entry["verdict"] in ("better", "worse")
        colour = _COLOURS[0] if clear else "#555555"
        face = colour if clear else "white"
        _whisker(axes, row, entry["difference"], entry["ci95"], color=colour, marker="o", mfc=face)
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    _rows(axes, list(comparisons))
    axes.set_xlabel(f"WER minus {reference}'s, in points")
    return figure, (
        f"Paired differences with 95% intervals. Right of the line is more errors than "
        f"{reference}. A filled point is a clear difference. A hollow one is not, once the "
        "number of comparisons is allowed for."
    )


@_as_svg
def by_round(methods: Record) -> tuple[Figure, str]:
    figure = _figure(3 + 0.22 * -(-len(methods) // 3))
    axes = figure.subplots()
    for (name, history), style in zip(methods.items(), _styles(), strict=False):
        axes.plot(
            [e["round"] for e in history],
            [100 * e["dev_wer"] for e in history],
            label=name,
            **style,
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Round (0 is the warm-up)", ylabel="Dev WER (%)")
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3, fontsize=9)
    return figure, "WER on the dev split after each round."


def _series(sweep: Record) -> dict[str, list[tuple[Any, Record]]]:
    series: dict[str, list[tuple[Any, Record]]] = {}
    for point in sweep["points"]:
        for name, method in point["methods"].items():
            series.setdefault(name, []).append((point["value"], method))
    return series


def _label(name: str, points: list[tuple[Any, Record]]) -> str:
    clustering = points[0][1].get("clustering")
    return f"{name} ({'soft' if clustering['fuzzifier'] else 'hard'})" if clustering else name


def positions(sweep: Record) -> dict[Any, float] | None:
    """Where each value lies on a number line, if they all do. "auto" lies at its threshold."""
    found = {}
    for point in sweep["points"]:
        place = point["value"]
        if (sweep["key"], place) == ("membership-threshold", "auto"):
            used = [m.get("clustering", {}).get("threshold") for m in point["methods"].values()]
            place = next(filter(None, used), None)
        if type(place) not in (int, float):
            return None
        found[point["value"]] = place
    return found


@_as_svg
def over_numbers(sweep: Record) -> tuple[Figure, str]:
    """The paper's Fig. 2 for clusters, and its Fig. 3 for the threshold."""
    key, series, places = sweep["key"], _series(sweep), positions(sweep) or {}
    lower, title = "mean_members", "Utterances per cluster"
    if key == "membership-threshold":
        lower, title = "primary_valid_ratio", "Primary/valid ratio"
    clustered = any("clustering" in m for points in series.values() for _, m in points)
    figure = _figure(5 if clustered else 3.2)
    panels = figure.subplots(1 + clustered, sharex=True, squeeze=False)[:, 0]
    for (name, points), style in zip(series.items(), _styles(), strict=False):
        placed = sorted(((places[value], m) for value, m in points), key=lambda point: point[0])
        values, methods = zip(*placed, strict=True)
        wers = [100 * method["wer"] for method in methods]
        panels[0].plot(values, wers, label=_label(name, points), **style)
        if "clustering" in methods[0]:
            panels[1].plot(values, [method["clustering"][lower] for method in methods], **style)
    for axes, label in zip(panels, ("Test WER (%)", title), strict=False):
        axes.set_ylabel(label)
        axes.grid(axis="y")
    if all(isinstance(point["value"], int) for point in sweep["points"]):
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[-1].set_xlabel(key)
    figure.legend(loc="outside upper center", ncols=3)
    return figure, (
        f"Test WER against {key}. The axis is magnified: see the table's intervals before "
        "reading anything into a slope."
    )


@_as_svg
def over_choices(sweep: Record) -> tuple[Figure, str]:
    series, values = _series(sweep), [point["value"] for point in sweep["points"]]
    figure = _figure(1.2 + len(values) * (0.15 + 0.14 * len(series)))
    axes = figure.subplots()
    for index, ((name, points), style) in enumerate(zip(series.items(), _styles(), strict=False)):
        shift = (index - (len(series) - 1) / 2) * 0.6 / len(series)
        for number, (value, method) in enumerate(points):
            label = None if number else _label(name, points)
            row = values.index(value) + shift
            _whisker(axes, row, method["wer"], method["ci95"], label=label, **style)
    _rows(axes, [str(value)[-24:] for value in values])
    axes.set_xlabel("Test WER (%)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure, f"Test WER with 95% intervals for each value of {sweep['key']}."


@_as_svg
def macro_f1(rows: Record) -> tuple[Figure, str]:
    figure = _figure(0.9 + 0.3 * len(rows))
    axes = figure.subplots()
    for row, entry in enumerate(rows.values()):
        listens = "paradigm" in entry
        style = {"color": _COLOURS[0] if listens else "#555555", "marker": "o" if listens else "s"}
        _whisker(axes, row, entry["macro_f1"], entry["ci95"], **style)
    _rows(axes, list(rows))
    axes.set(xlabel="Test macro-F1 (%)", xlim=(0, 100))
    return figure, (
        "Each paradigm's best model by cross-validation (circles) and the baselines (squares), "
        "with 95% intervals over people. Sites are weighted by their size."
    )
