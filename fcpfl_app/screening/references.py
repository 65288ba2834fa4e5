"""Guesses without listening: the commonest label or the mean score, and age and sex alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import Row, fold
from fcpfl_app.corpus.manifest.cells import number
from fcpfl_app.screening.cases import Integers

_UNKNOWN = ("", "na", "n/a", "nan", "unknown", "?", "-")


def age_of(row: Row) -> float:
    cell = row.others.get("age", "")
    if cell.lower() in _UNKNOWN:
        return float("nan")
    try:
        return number(cell.lstrip("<>=\u2265 ").rstrip("+"))  # the oldest are often given as 90+
    except ValueError as error:
        raise InputError(
            f"{row.where}: age is {cell!r}. Write it in years, or leave the cell empty."
        ) from error


def predictions(
    train: Sequence[Row], test: Sequence[Row], labels: list[str]
) -> dict[str, Integers]:
    """There is no age-sex baseline without ages."""
    from sklearn.linear_model import LogisticRegression

    known = np.array([labels.index(row.label) for row in train])
    found: dict[str, Integers] = {"majority": np.full(len(test), np.bincount(known).argmax())}
    values = _columns([*train, *test], len(train))
    if not np.isfinite([age_of(row) for row in train]).any():
        return found
    found["age-sex"] = found["majority"]  # which is all that one label allows
    if len(set(known)) > 1:
        model = LogisticRegression(class_weight="balanced").fit(values[: len(train)], known)
        found["age-sex"] = model.predict(values[len(train) :])
    return found


def predicted_scores(train: Sequence[Row], test: Sequence[Row]) -> dict[str, Floats]:
    from sklearn.linear_model import Ridge

    known, values = np.array([row.score for row in train]), _columns([*train, *test], len(train))
    found: dict[str, Floats] = {"site-mean": np.full(len(test), known.mean())}
    if np.isfinite([age_of(row) for row in train]).any():
        found["age-sex"] = Ridge().fit(values[: len(train)], known).predict(values[len(train) :])
    return found


def group_of(grouping: Grouping, row: Row) -> str:
    """Ages such as 90+ are read as the baseline reads them, and F and f are one sex."""
    if grouping.column == "age":
        cell = "" if np.isnan(age := age_of(row)) else f"{age:f}".rstrip("0").rstrip(".")
    else:
        cell = fold(row.others.get(grouping.column, ""))
    known = "" if cell in _UNKNOWN else cell
    return grouping.of(replace(row, others={grouping.column: known}))


def _columns(rows: Sequence[Row], trained: int) -> Floats:
    ages = np.array([age_of(row) for row in rows])
    sexes = [row.others.get("sex", "").lower() for row in rows]
    columns = [
        np.array([sex == value for sex in sexes], float)
        for value in sorted(set(sexes[:trained]) - set(_UNKNOWN))
    ]
    if np.isfinite(known := ages[:trained]).any():
        columns.append(np.nan_to_num((ages - np.nanmean(known)) / (np.nanstd(known) or 1)))
    return np.array(columns).reshape(len(columns), len(rows)).T
