"""A column of scores, such as MMSE, that screening predicts in place of labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import Row, fold, number

_LARGEST = 1e9


def with_scores(rows: Sequence[Row], target: str) -> list[Row]:
    """The rows as they are, if there is no `target`. With one, their labels are not used."""
    if not (target and rows):
        return list(rows)
    check_choice(f"target column of {rows[0].manifest}", fold(target), list(rows[0].others))
    return [replace(row, label="", score=_score(row, fold(target))) for row in rows]


def _score(row: Row, column: str) -> float:
    if not (cell := row.others[column]):
        raise InputError(f"{row.where}: {column} is empty. Fill it in, or remove the row.")
    if not _is_number(cell) or abs(number(cell)) > _LARGEST:
        raise InputError(
            f"{row.where}: {column} is {cell!r}, which is not a score. Write a plain number such "
            "as 24, or remove the row."
        )
    return number(cell)


def _is_number(cell: str) -> bool:
    try:
        number(cell)
    except ValueError:
        return False
    return True


def constant(column: str, where: str) -> InputError:
    return InputError(
        f"{where} the same {column} in every training row, so there is nothing to predict. Choose "
        "another target."
    )


def numeric_labels(labels: Collection[str]) -> str | None:
    """What to tell someone whose labels look like a scale. Two numbers are more likely codes."""
    if len(labels) <= 2 or not all(map(_is_number, labels)):
        return None
    return (
        "The labels are numbers, and are taken as classes without any order. To predict the "
        'number itself, set target = "label".'
    )
