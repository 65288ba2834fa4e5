"""Grouping rows by a manifest column, as in `group-by = "sex,age:10"`."""

import math
from collections.abc import Iterable

from pydantic import Field

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Text, Value
from fcpfl_app.corpus.manifest import KNOWN, Row, number

NOT_GIVEN = "not given"


class Grouping(Value):
    column: Text
    width: float | None = Field(default=None, gt=0)  # of the bands, for a column of numbers

    def of(self, row: Row) -> str:
        cell = row.others.get(self.column, "")
        if not cell or self.width is None:
            return cell or NOT_GIVEN
        try:
            low = math.floor(round(number(cell) / self.width, 9)) * self.width
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{row.where}: {self.column} is {cell!r}, and bands need a number. "
                f"Correct or empty the cell, or group by {self.column} without a width."
            ) from error
        return f"{low:g} to <{low + self.width:g}"


def parse(items: Iterable[str]) -> list[Grouping]:
    groupings = {}
    for item in items:
        column, _, width = (part.strip().lower() for part in item.partition(":"))
        if column in KNOWN:
            raise InputError(
                f"group-by cannot be {column!r}. Results are always given per site, and ids, file "
                "names and text stay there. Name a column such as severity, sex or age:10."
            )
        if column in groupings:
            raise InputError(f"group-by names {column!r} twice. Keep one.")
        try:
            groupings[column] = Grouping(column=column, width=float(width) if width else None)
        except ValueError as error:
            raise InputError(
                f"group-by has {item!r}, whose width is not a number above 0. Write it as age:10."
            ) from error
    return list(groupings.values())
