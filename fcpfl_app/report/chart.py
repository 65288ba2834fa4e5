"""What every chart is drawn with. No distinction rests on colour alone."""

import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fcpfl_app.metrics.results.common import Interval

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
GREY = "#555555"
_WIDTH = 4.6  # inches: narrow, so that the text is still legible on a phone
_STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "fcpfl",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
P = ParamSpec("P")


@dataclass(frozen=True)
class Chart:
    svg: Markup  # the only markup that a page takes unescaped. Matplotlib escapes the text in it.
    pdf: bytes


def render(draw: Callable[[], Figure]) -> Chart:
    with matplotlib.rc_context(_STYLE):
        figure, text, pdf = draw(), io.StringIO(), io.BytesIO()
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank)
        figure.set_layout_engine("none")  # it is laid out now
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    svg = text.getvalue()
    return Chart(Markup(svg[svg.index("<svg") :]), pdf.getvalue())  # without the XML prologue


def as_chart(draw: Callable[P, Figure]) -> Callable[P, Chart]:
    @wraps(draw)
    def drawn(*arguments: P.args, **options: P.kwargs) -> Chart:
        return render(partial(draw, *arguments, **options))

    return drawn


def new_figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def line_styles() -> Iterator[dict[str, Any]]:
    cycles = map(itertools.cycle, (COLOURS, "os^DvPX<>*hp", ("-", "--", ":")))
    for colour, marker, line in zip(*cycles, strict=False):
        yield {"color": colour, "marker": marker, "linestyle": line, "markersize": 5}


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def whisker(
    axes: Axes, row: float, value: float, bounds: Interval | None, scale: float = 100, **style: Any
) -> None:
    if bounds:
        axes.plot([scale * bound for bound in bounds], [row, row], color=style["color"])
    axes.plot(scale * value, row, **{**style, "linestyle": "none"})
