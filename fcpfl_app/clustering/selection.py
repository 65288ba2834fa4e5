"""Two-stage feature selection from soft pseudo-labels: a filter (Eq. 8), then L1 (Eq. 9)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.clustering.exchanges import Algorithm, request, together
from fcpfl_app.clustering.queries import GradientQuery, JointHistogramQuery
from fcpfl_app.clustering.router import ClusteringError, Evidence, Router

FILTERED, SELECTED, STABLE = 7, 3, 0.6
_REPEATS, _QUANTILES = 30, 5
_PENALTY = 0.01  # lambda per utterance, so that sparsity does not depend on the amount of data
_DAMPING, _LONGEST_STEP = 1e-4, 2.0  # for directions in which the loss is flat
_ITERATIONS = 1000


def weighted_information(joint: Floats) -> float:
    """Eq. 8 over N, in nats, from clusters x narrow bins, which are first pooled into fifths."""
    joint = joint / joint.sum()
    mass = joint.sum(axis=0)
    fifth = np.minimum(((mass.cumsum() - mass / 2) * _QUANTILES + 1e-9) // 1, _QUANTILES - 1)
    pooled = joint @ np.equal.outer(fifth, np.arange(_QUANTILES))
    expected, seen = np.outer(pooled.sum(axis=1), pooled.sum(axis=0)), pooled > 1e-100
    return max(0.0, float(pooled[seen] @ np.log(pooled[seen] / expected[seen])))


@dataclass(frozen=True)
class Quadratic:
    """Eq. 9's loss over N, to second order about some coefficients."""

    about: Floats  # clusters x columns, with the intercept last
    gradient: Floats
    curvature: Floats
    noise: Floats  # the covariance of the gradient over resamples of the utterances
    moments: Floats  # the columns' mean products

    def on(self, columns: NDArray[np.bool_]) -> "Quadratic":
        """With only those columns. The others' coefficients must be zero."""
        flat = np.tile(columns, len(self.about))
        pairs = np.ix_(flat, flat)
        return Quadratic(
            self.about[:, columns],
            self.gradient[flat],
            self.curvature[pairs],
            self.noise[pairs],
            self.moments[np.ix_(columns, columns)],
        )

    def minima(self, penalty: float, gradients: Floats) -> Floats:
        """With the L1 penalty, for each of several gradients, by accelerated proximal descent."""
        curvature = self.curvature + _DAMPING * np.eye(self.about.size)
        rate, about = 1 / np.linalg.eigvalsh(curvature)[-1], self.about.ravel()
        cut = np.full(self.about.shape, rate * penalty)
        cut[:, -1] = 0
        now = ahead = np.tile(about, (len(gradients), 1))
        for step in range(_ITERATIONS):
            moved = ahead - rate * (gradients + (ahead - about) @ curvature)
            before, now = now, moved - np.clip(moved, -cut.ravel(), cut.ravel())
            ahead = now + step / (step + 3) * (now - before)
        return now.reshape(-1, *self.about.shape)

    def resampled(self, penalty: float, seed: int) -> Floats:
        """The minima for resamples, drawn here: sums over known resamples could be unmixed."""
        strengths, directions = np.linalg.eigh(self.noise)
        root = directions * np.sqrt(np.maximum(strengths, 0)) @ directions.T
        draws = np.random.default_rng(seed).standard_normal((_REPEATS, len(root)))
        return self.minima(penalty, self.gradient + draws @ root)


def _assembled(by_pair: Floats, clusters: int) -> Floats:
    """The matrix over all coefficients, from one block for each pair of clusters."""
    first, second = np.triu_indices(clusters, 1)
    contrasts = np.eye(clusters)[first] - np.eye(clusters)[second]
    size = clusters * by_pair.shape[1]
    whole = np.einsum("pk,pl,pij->kilj", contrasts, contrasts, by_pair, optimize=True)
    return np.asarray(whole.reshape(size, size))


def regress(
    labels: Router, predictors: list[str], penalty: float, utterances: int, steps: int
) -> Algorithm[Quadratic]:
    """Eq. 9, with an intercept, by proximal Newton steps. `minima` takes the last of them."""
    query, clusters = GradientQuery(router=labels, predictors=predictors), labels.clusters
    coefficients = np.zeros(query.given["coefficients"])
    for step in range(steps):
        sums = yield from request(query, coefficients=coefficients)
        if not step:  # at zero, every utterance weighs the same in the curvature
            moments = sums["curvature"][0] * clusters**2 / utterances
        gradient = sums["gradient"].ravel() / utterances
        spread = _assembled(sums["spread"], clusters) / utterances - np.outer(gradient, gradient)
        curvature = _assembled(sums["curvature"], clusters) / utterances
        model = Quadratic(coefficients, gradient, curvature, spread / utterances, moments)
        move = model.minima(penalty, gradient[None])[0] - coefficients
        coefficients = coefficients + move / max(1, abs(move).max() / _LONGEST_STEP)
    return model


def select(
    labels: Router, utterances: int, seed: int, newton_steps: int
) -> Algorithm[tuple[list[str], dict[str, Evidence]]]:
    """The chosen features, best first, and the evidence on each of the router's."""
    asked: dict[str, Algorithm[Any]] = {"joint": request(JointHistogramQuery(router=labels))}
    if newton_steps == 1:  # from zero, the step for any predictors is part of the step for all
        asked["model"] = regress(labels, labels.features, _PENALTY, utterances, 1)
    found = yield from together(asked)
    joint = found["joint"]["joint"]
    owners = np.repeat(labels.features, [block.width for block in labels.blocks])
    information = {
        name: max(map(weighted_information, joint[owners == name])) for name in labels.features
    }
    kept = sorted(information, key=lambda name: -round(information[name], 9))[:FILTERED]
    if "model" in found:
        model = found["model"].on(np.append(np.isin(owners, kept), True))
    else:
        model = yield from regress(labels, kept, _PENALTY, utterances, newton_steps)
    weights, owners = model.resampled(_PENALTY, seed)[..., :-1], owners[np.isin(owners, kept)]
    mean = model.moments[-1, :-1]
    covariance = model.moments[:-1, :-1] - np.outer(mean, mean)
    frequency, importance = {}, {}
    for name in kept:
        # A feature's importance is how far it moves the logits.
        own = weights * (owners == name)
        norms = np.sqrt(np.maximum((own @ covariance * own).sum(axis=(1, 2)), 0))
        frequency[name], importance[name] = float((norms > 1e-6).mean()), float(norms.mean())
    stable = [name for name in kept if frequency[name] >= STABLE]
    if not stable:
        raise ClusteringError(
            "No feature separates the utterances reliably. "
            'Add speakers, or name the features, as in features = "mfcc+pause-rate".'
        )
    evidence = {
        name: Evidence(
            information=value, frequency=frequency.get(name), importance=importance.get(name)
        )
        for name, value in information.items()
    }
    return sorted(stable, key=lambda name: -round(importance[name], 6))[:SELECTED], evidence
