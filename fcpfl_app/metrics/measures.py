"""Any measure of a site's test people with its spread, in numbers that tell of no one person."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fcpfl_app.base.values import Count, Floats, Positive, Value
from fcpfl_app.metrics.counts import DRAWS
from fcpfl_app.metrics.intervals import Estimate

Integers = NDArray[np.integer[Any]]
# From rows of weights, which say how much each case counts, to one value for each row.
Measure = Callable[[Floats], Floats]


class Measured(Value):
    by_seed: Annotated[list[float], Field(min_length=1)]
    draws: Annotated[list[float], Field(min_length=DRAWS, max_length=DRAWS)]
    speakers: Count
    weight: Positive  # what it counts for in the mean over sites


def measured(
    by_seed: Sequence[Measure], speakers: Integers, secret: bytes, weight: float
) -> Measured | None:
    """None if it has no value, or none without one of the people.

    The spread is the jackknife's. Drawing people would show a small site's own values among the
    draws, so each person's influence gets a normal multiplier instead. `secret` pairs the draws.
    """
    people, person = np.unique(speakers, return_inverse=True)
    left_out = np.arange(-1, len(people) if len(people) > 1 else 0)  # first nobody, then each
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.array([each(1.0 * (left_out[:, None] != person)) for each in by_seed])
    if not np.isfinite(values).all():
        return None
    without = values[:, 1:].mean(axis=0) if len(people) > 1 else np.zeros(1)
    influence = (without.mean() - without) * (1 - 1 / len(people))
    draws = np.random.default_rng([*secret]).normal(size=(DRAWS, len(people))) @ influence
    return Measured(
        by_seed=values[:, 0].tolist(),
        draws=[float(f"{draw:.3g}") for draw in draws],
        speakers=len(people),
        weight=weight,
    )


def mean_of(values: Floats) -> Measure:
    return lambda weights: weights @ values / weights.sum(axis=1)


def over_sites(sites: Sequence[Measured]) -> Estimate:
    shares = np.array([site.weight for site in sites]) / sum(site.weight for site in sites)
    by_seed, draws = ([getattr(site, key) for site in sites] for key in ("by_seed", "draws"))
    return weighted(shares, by_seed, draws, [site.speakers for site in sites])


def weighted(
    shares: Floats, by_seed: list[list[float]], draws: list[list[float]], speakers: list[int]
) -> Estimate:
    """The mean of the sites' values. Each list has an entry for each site."""
    return Estimate(
        by_seed=shares @ np.array(by_seed),
        draws=shares @ np.array(draws),
        speakers=sum(speakers),
        effective=max(2.0, float(1 / np.sum(np.square(shares) / speakers))),
    )


def root_of(square: Estimate) -> Estimate:
    """To first order, for the draws."""
    slope = 0.5 / np.sqrt(square.value) if square.value else 0.0
    return replace(square, by_seed=np.sqrt(square.by_seed), draws=square.draws * slope)


def bounded(found: Estimate, lowest: float, highest: float = np.inf) -> list[float] | None:
    bounds = found.interval(lowest)
    return bounds and [bounds[0], min(highest, bounds[1])]


class Bin(Value):
    """Sums over the cases whose x is in one fixed range, for a plot."""

    count: Count
    x: float
    y: float
    squares: float  # of y


def binned(
    x: Floats, y: Floats, edges: Floats, speakers: Integers, enough: Callable[[int], bool]
) -> dict[int, Bin]:
    """A range with too few people is left out."""
    places, found = np.searchsorted(edges, x, "right"), {}
    for place in np.unique(places).tolist():
        if enough(len(np.unique(speakers[inside := places == place]))):
            sums = {"x": x[inside].sum(), "y": y[inside].sum(), "squares": y[inside] @ y[inside]}
            found[place] = Bin(count=int(inside.sum()), **sums)
    return found


def points(sites: Mapping[str, Mapping[int, Bin]]) -> list[dict[str, Any]]:
    """Each range's means over all sites, with the standard deviation of y."""
    found = []
    for place in sorted({place for bins in sites.values() for place in bins}):
        given = {site: bins[place] for site, bins in sites.items() if place in bins}
        count, *sums = np.sum([[b.count, b.x, b.y, b.squares] for b in given.values()], 0).tolist()
        x, y, square = (total / count for total in sums)
        spread = max(0, square - y * y) ** 0.5
        found.append({"count": int(count), "x": x, "y": y, "y_sd": spread, "sites": [*given]})
    return found
