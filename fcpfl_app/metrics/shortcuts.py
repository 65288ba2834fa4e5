"""Whether the site, age or a recording's length alone goes with what is predicted.

A model can learn any of them from the sound, and so score well without hearing an illness.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Count, Floats, Share, Value

_LEVEL, _NOTABLE = 0.01, 0.05  # the p-value, and the share explained, that earn a warning


class Association(Value):
    explained: Share  # the share of the variance
    people: Count
    freedom: Count


def association(trait: Floats, outcome: NDArray[Any]) -> Association | None:
    """One entry a person. It is Kruskal and Wallis's test for labels, and Spearman's for scores."""
    if len(trait) < 3 or not np.ptp(trait) or not np.ptp(outcome):
        return None
    ranks = _ranks(trait)
    if outcome.dtype.kind == "f":
        fitted, freedom = _ranks(outcome), 1
    else:
        groups = np.unique(outcome, return_inverse=True)[1]
        fitted, freedom = (np.bincount(groups, ranks) / np.bincount(groups))[groups], groups.max()
    explained = np.corrcoef(ranks, fitted)[0, 1] ** 2 if np.ptp(fitted) else 0.0
    return Association(explained=min(1.0, explained), people=len(trait), freedom=freedom)


def _ranks(values: Floats) -> Floats:
    # A site does without scipy.stats, which is slow to import.
    ordered = np.sort(values)
    return np.asarray(sum(np.searchsorted(ordered, values, s) for s in ("left", "right")) / 2)


def site_with_labels(counts: Floats) -> Association | None:
    """From the people with each label at each site. It is the square of Cramer's V."""
    if min(counts.shape) < 2:
        return None
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    rows, columns = (size - 1 for size in counts.shape)
    chi_square, cases = np.sum(np.square(counts - expected) / expected), counts.sum()
    most = int(cases) * min(rows, columns)
    return Association(
        explained=min(1.0, chi_square / most), people=most + 1, freedom=rows * columns
    )


def site_with_scores(moments: Floats, people: int) -> Association | None:
    """From each site's count of recordings, and the sum of their scores and of the squares."""
    count, total, squares = moments.sum(axis=0)
    if len(moments) < 2 or (spread := squares - total**2 / count) <= 1e-12 * squares:
        return None
    between = np.sum(moments[:, 1] ** 2 / moments[:, 0]) - total**2 / count
    explained = float(np.clip(between / spread, 0, 1))
    return Association(explained=explained, people=people, freedom=len(moments) - 1)


def describe(sites: Sequence[Association]) -> dict[str, Any]:
    """Each site's statistic is chi-squared, and so is their sum."""
    from scipy import stats

    statistic = sum(site.explained * (site.people - 1) for site in sites)
    explained = statistic / sum(site.people - 1 for site in sites)
    p = float(stats.chi2.sf(statistic, sum(site.freedom for site in sites)))
    return {"explained": explained, "p": p, "predicts": p < _LEVEL and explained >= _NOTABLE}
