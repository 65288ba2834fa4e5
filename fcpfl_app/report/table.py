"""A table that shows rounded text on a page or terminal, and gives whole numbers as CSV."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from fcpfl_app.metrics.results.common import Comparison
from fcpfl_app.report.formats import NOTHING, percent, points

Record = Mapping[str, Any]  # one row, as the CSV file has it
Column = Callable[[Record], str]
_OF_A_TEST = ("ci95", "p", "p_adjusted", "conclusion")
_PHONE_LETTERS = 38  # that fit across a phone, with one for each gap between columns


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, Column]
    records: Sequence[Record]
    label: str = ""  # what a reader must know of its figures

    @property
    def cells(self) -> list[list[str]]:
        return [[show(record) for show in self.columns.values()] for record in self.records]

    @property
    def is_wide(self) -> bool:
        """Whether it is too wide for a phone even when wrapped. Its rows are then stacked."""
        columns = zip(self.columns, *self.cells, strict=True)
        words = (" ".join(column).split() for column in columns)
        return sum(1 + max(map(len, own), default=0) for own in words) > _PHONE_LETTERS

    def csv(self) -> str:
        flat = [_flatten(record) for record in self.records]
        keys = list(dict.fromkeys(key for record in flat for key in record))
        text = io.StringIO()
        rows: list[Sequence[object]] = [keys, *([record.get(k) for k in keys] for record in flat)]
        csv.writer(text).writerows(map(_inert, row) for row in rows)
        return "\ufeff" + text.getvalue()  # without the mark, Excel misreads accents


def as_record(part: BaseModel, *first: str) -> dict[str, Any]:
    """A part of the results as a row, with the keys `first` as its leading columns."""
    record = dict.fromkeys(first) | part.model_dump(mode="json", exclude_unset=True)
    if isinstance(part, Comparison):
        record.pop("within", None)
        record["conclusion"] = part.conclusion
        if part.within:
            record |= {
                f"{key}_within": value
                for key, value in as_record(part.within).items()
                if key in _OF_A_TEST
            }
    return record


def _flatten(record: Record) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key.endswith(("ci95", "ci95_within")):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        elif key in ("wer_by_seed", "cer_by_seed"):
            flat.update({f"{key[:3]}_seed_{n}": found for n, found in enumerate(value, 1)})
        elif not isinstance(value, dict | list):
            flat[key] = value
    return flat


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def field(key: str, form: str = "") -> Column:
    return lambda record: NOTHING if record.get(key) is None else format(record[key], form)


def estimate(key: str, interval: str = "ci95", form: str = ".2f") -> Column:
    def show(record: Record) -> str:
        if not (bounds := record.get(interval)):
            return field(key, form)(record)
        low, high = (format(bound, form) for bound in bounds)
        joint = " to " if low[0] in "+-" else "\u2013"
        return f"{field(key, form)(record)} ({low}{joint}{high})"

    return show


def rate(key: str = "wer", interval: str = "ci95") -> Column:
    def show(record: Record) -> str:
        bounds = record.get(interval)
        reach = f" ({100 * bounds[0]:.1f}\u2013{100 * bounds[1]:.1f})" if bounds else ""
        return percent(record.get(key)) + reach

    return show


def gap(interval: str) -> Column:
    def show(record: Record) -> str:
        bounds = record.get(interval)
        reach = f" ({points(bounds[0])} to {points(bounds[1])})" if bounds else ""
        return points(record["difference"]) + reach

    return show


def p_value(key: str) -> Column:
    def show(record: Record) -> str:
        return (
            "<0.001"
            if record.get(key) is not None and record[key] < 0.001
            else field(key, ".3f")(record)
        )

    return show


def difference(suffix: str = "") -> dict[str, Column]:
    return {
        "Difference in points (95% interval)": gap(f"ci95{suffix}"),
        "Adjusted p": p_value(f"p_adjusted{suffix}"),
    }
