"""A screening report's chart."""

from markupsafe import Markup
from matplotlib.figure import Figure

from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.report.chart import COLOURS, GREY, as_svg, label_rows, new_figure, whisker
from fcpfl_app.report.screening.finding import best


def draw(results: ScreeningResults) -> dict[str, Markup]:
    return {"macro-f1": _macro_f1(results)}


@as_svg
def _macro_f1(results: ScreeningResults) -> Figure:
    scores = {**{name: best(results, name) for name in results.chosen}, **results.baselines_overall}
    figure = new_figure(0.9 + 0.3 * len(scores))
    axes = figure.subplots()
    for row, (name, score) in enumerate(scores.items()):
        colour, marker = (COLOURS[0], "o") if name in results.chosen else (GREY, "s")
        whisker(axes, row, score.macro_f1, score.ci95, color=colour, marker=marker, clip_on=False)
    label_rows(axes, list(scores))
    axes.set(xlabel="Test macro-F1 (%)", xlim=(0, 100))
    return figure
