"""How well a score is predicted: RMSE, MAE and correlation, with their spread over people."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fcpfl_app.base.values import Floats, NonNegative, Value
from fcpfl_app.metrics.intervals import Estimate
from fcpfl_app.metrics.measures import (
    Integers,
    Measure,
    Measured,
    bounded,
    mean_of,
    measured,
    over_sites,
    root_of,
)


class RegressionScores(Value):
    """One model at one site. Cross-validation gives only the first field."""

    rmse: list[NonNegative]  # by seed
    squared_error: Measured | None = None
    absolute_error: Measured | None = None
    correlation: Measured | None = None  # None too where the truth or the prediction is constant


def _correlation(truth: Floats, predicted: Floats) -> Measure:
    def measure(weights: Floats) -> Floats:
        shares = weights / weights.sum(axis=1, keepdims=True)
        x, y = (values - shares @ values[:, None] for values in (truth, predicted))
        xx, yy, xy = ((shares * product).sum(axis=1) for product in (x * x, y * y, x * y))
        varies = np.minimum(xx / np.mean(truth**2), yy / np.mean(predicted**2)) > 1e-14
        return np.where(varies, xy / np.sqrt(xx * yy), np.nan)

    return measure


def cross_validated(truth: Floats, by_seed: Sequence[Floats]) -> RegressionScores:
    return RegressionScores(rmse=[np.sqrt(np.mean(np.square(p - truth))) for p in by_seed])


def tested(
    truth: Floats, by_seed: Sequence[Floats], speakers: Integers, secret: bytes
) -> RegressionScores:
    def of(measures: list[Measure]) -> Measured | None:
        return measured(measures, speakers, secret, len(truth))

    return RegressionScores(
        rmse=cross_validated(truth, by_seed).rmse,
        squared_error=of([mean_of(np.square(p - truth)) for p in by_seed]),
        absolute_error=of([mean_of(np.abs(p - truth)) for p in by_seed]),
        correlation=of([_correlation(truth, p) for p in by_seed]),
    )


def estimate(sites: Sequence[RegressionScores]) -> Estimate:
    """The RMSE over all the sites' recordings."""
    return root_of(over_sites([site.squared_error for site in sites if site.squared_error]))


def describe(sites: Sequence[RegressionScores]) -> dict[str, Any]:
    """The correlation is the mean of those within sites, so that no site's level can make it."""
    rmse = estimate(sites)
    mae = over_sites([site.absolute_error for site in sites if site.absolute_error])
    within = [site.correlation for site in sites if site.correlation]
    correlation = over_sites(within) if within else None
    return {
        "rmse": rmse.value,
        "ci95": rmse.interval(0.0),
        "rmse_by_seed": rmse.by_seed.tolist(),
        "mae": mae.value,
        "mae_ci95": mae.interval(0.0),
        "correlation": correlation and correlation.value,
        "correlation_ci95": correlation and bounded(correlation, -1.0, 1.0),
        "speakers": rmse.speakers,
    }
