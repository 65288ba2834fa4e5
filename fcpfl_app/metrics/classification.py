"""Macro-F1 with its spread over people, as numbers that may leave a site."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fcpfl_app.base.values import Floats, Value
from fcpfl_app.metrics.counts import DRAWS
from fcpfl_app.metrics.intervals import Estimate
from fcpfl_app.metrics.measures import Integers, bounded, weighted

_RARE = 8  # speakers with one label
Score = Annotated[float, Field(ge=0, le=1)]


class ClassifierScores(Value):
    """One classifier at one site. Cross-validation gives only the first field."""

    macro_f1: list[Score]  # by seed
    speakers: int = Field(default=0, ge=0)
    draws: list[float] = []  # how each resampling of the people moves the mean over seeds
    one_label: bool = False
    thin: bool = False  # a label has so few speakers that the interval may be too narrow
    accuracy: Score | None = None
    uar: Score | None = None
    confusion: list[list[int]] | None = None  # truth by prediction, summed over seeds


def confusions(truth: Integers, predicted: Integers, classes: int, weights: Floats) -> Floats:
    """One matrix for each row of `weights`, which says how often each recording counts."""
    cells = np.eye(classes * classes)[truth * classes + predicted]
    return np.asarray(weights @ cells).reshape(-1, classes, classes)


def macro_f1(matrices: Floats) -> Floats:
    """Over the classes in the truth, or naming a class that a site lacks would cost twice."""
    actual, named = matrices.sum(axis=2), matrices.sum(axis=1)
    f1 = 2 * np.diagonal(matrices, axis1=1, axis2=2) / np.maximum(actual + named, 1)
    return np.asarray(f1.sum(axis=1) / (actual > 0).sum(axis=1))


def cross_validated(truth: Integers, by_seed: Sequence[Integers], classes: int) -> ClassifierScores:
    once = np.ones((1, len(truth)))
    return ClassifierScores(
        macro_f1=[macro_f1(confusions(truth, p, classes, once))[0] for p in by_seed]
    )


def tested(
    truth: Integers,
    by_seed: Sequence[Integers],
    speakers: Integers,
    classes: int,
    secret: bytes,
    enough: Callable[[int], bool],
) -> ClassifierScores:
    """A draw picks people, with all their recordings. `secret` pairs the draws of classifiers.

    `enough` says whether figures for a label with so many speakers may be given.
    """
    people, person = np.unique(speakers, return_inverse=True)
    chances = np.full(len(people), 1 / len(people))
    picks = np.random.default_rng([*secret]).multinomial(len(people), chances, DRAWS)
    weights = np.vstack([np.ones(len(truth)), picks[:, person]])
    matrices = [confusions(truth, predicted, classes, weights) for predicted in by_seed]
    scores = np.array([macro_f1(seed) for seed in matrices])
    draws, total = scores[:, 1:].mean(axis=0), np.sum([seed[0] for seed in matrices], axis=0)
    present = np.unique(truth)
    rarest = min(len(np.unique(speakers[truth == label])) for label in present)
    by_class = {
        "accuracy": float(np.trace(total) / total.sum()),
        "uar": float(np.mean(np.diag(total)[present] / total.sum(axis=1)[present])),
        "confusion": total.round().astype(int).tolist(),
    }
    return ClassifierScores(
        macro_f1=scores[:, 0].tolist(),
        speakers=len(people),
        draws=(draws - draws.mean()).round(4).tolist(),
        one_label=len(present) == 1,
        thin=rarest < _RARE,
        **(by_class if enough(rarest) else {}),  # any two of them give a rare label's recall
    )


def estimate(sites: Sequence[ClassifierScores], sizes: Sequence[float]) -> Estimate:
    """The mean of the sites' macro-F1, weighted by their sizes."""
    by_seed, draws = [site.macro_f1 for site in sites], [site.draws for site in sites]
    return weighted(np.array(sizes) / sum(sizes), by_seed, draws, [site.speakers for site in sites])


def describe(found: Estimate) -> dict[str, Any]:
    return {
        "macro_f1": found.value,
        "ci95": bounded(found, 0.0, 1.0),
        "macro_f1_by_seed": found.by_seed.tolist(),
        "speakers": found.speakers,
    }


def per_class(confusion: list[list[int]], labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """None where a class was never named, or is not in the truth."""
    matrix = np.array(confusion)
    return {
        label: {
            "precision": int(right) / int(named) if named else None,
            "recall": int(right) / int(actual) if actual else None,
        }
        for label, right, named, actual in zip(
            labels, np.diag(matrix), matrix.sum(axis=0), matrix.sum(axis=1), strict=True
        )
    }
