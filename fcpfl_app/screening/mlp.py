"""Two hidden layers with ReLU and dropout, trained by AdamW and federated by FedAvg.

It is NumPy, and the tests hold it to PyTorch. Importing torch takes longer than training a few
hundred of these.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.privacy import aggregation
from fcpfl_app.privacy.minimum import SpeakerMinimum
from fcpfl_app.privacy.noise import Noise, clipped, noisy_sum
from fcpfl_app.screening.cases import Cases, softmax
from fcpfl_app.screening.names import Settings

_NAMES = [f"{kind}{layer}" for layer in range(3) for kind in ("weight", "bias")]
_BETAS, _EPSILON = (0.9, 0.999), 1e-8


def _forward(model: Weights, values: Floats, masks: Sequence[Floats | float]) -> list[Floats]:
    """The input, both hidden layers and the margins."""
    states = [values]
    for layer, mask in enumerate(masks):
        linear = states[-1] @ model[f"weight{layer}"] + model[f"bias{layer}"]
        states.append(np.maximum(linear, 0) * mask)
    return [*states, states[-1] @ model["weight2"] + model["bias2"]]


def gradient(model: Weights, values: Floats, targets: Floats, masks: Sequence[Floats]) -> Floats:
    """Of the mean cross-entropy, or for one output of half the mean squared error.

    `targets` are one-hot rows, each times its class's weight, or else scores.
    """
    *states, margins = _forward(model, values, masks)
    if margins.shape[1] > 1:
        margins = softmax(margins) * targets.sum(axis=1, keepdims=True)
    error = (margins - targets) / len(values)
    parts: list[Floats] = []
    for layer in (2, 1, 0):
        parts[:0] = [(states[layer].T @ error).ravel(), error.sum(axis=0)]
        if layer:
            error = (error @ model[f"weight{layer}"].T) * (states[layer] > 0) * masks[layer - 1]
    return np.concatenate(parts)


class _AdamW:
    """`model` is a copy of the start, which each step changes in place."""

    def __init__(self, start: Weights, settings: Settings) -> None:
        self.flat = np.concatenate([start[name].ravel() for name in _NAMES])
        views = np.split(self.flat, np.cumsum([start[name].size for name in _NAMES])[:-1])
        self.model = {
            n: view.reshape(start[n].shape) for n, view in zip(_NAMES, views, strict=True)
        }
        self._first, self._second = np.zeros_like(self.flat), np.zeros_like(self.flat)
        self._settings, self._steps = settings, 0

    def step(self, slope: Floats) -> None:
        rate, self._steps = self._settings.learning_rate, self._steps + 1
        self._first += (1 - _BETAS[0]) * (slope - self._first)
        self._second += (1 - _BETAS[1]) * (slope * slope - self._second)
        spread = np.sqrt(self._second / (1 - _BETAS[1] ** self._steps)) + _EPSILON
        self.flat *= 1 - rate * self._settings.weight_decay
        self.flat -= rate / (1 - _BETAS[0] ** self._steps) * self._first / spread


def noisy_steps(settings: Settings, rate: float) -> int:
    """In one round, so that each patient is expected in `settings.steps` of them."""
    return math.ceil(settings.steps / rate)


def train_with_noise(
    model: Weights, cases: Cases, settings: Settings, label_weights: Floats, noise: Noise
) -> Weights:
    """DP-SGD with the patient as the unit (Abadi et al., 2016). The noise takes dropout's place."""
    optimiser, targets = _AdamW(model, settings), cases.targets
    patients = [np.flatnonzero(cases.speakers == who) for who in np.unique(cases.speakers)]

    def of(patient: int) -> Floats:
        rows, no_dropout = patients[patient], [np.ones(1, "f")] * 2
        slope = gradient(optimiser.model, cases.values[rows], targets[rows], no_dropout)
        # After clipping, which would otherwise undo the weight.
        return np.asarray(clipped(slope, noise.clip) * label_weights[cases.labels[rows]].mean())

    for _ in range(noisy_steps(settings, noise.rate)):
        optimiser.step(noisy_sum(noise, len(patients), optimiser.flat.size, of))
    return optimiser.model


class Mlp:
    def start(self, settings: Settings, width: int, classes: int, seed: int) -> Weights:
        random, model = np.random.default_rng(seed), {}
        sizes = [width, *map(int, settings.layers.split("x")), classes]
        for layer, shape in enumerate(itertools.pairwise(sizes)):
            model[f"weight{layer}"] = random.normal(0, math.sqrt(2 / shape[0]), shape).astype("f")
            model[f"bias{layer}"] = np.zeros(shape[1], "f")
        return model

    def steps_in_round(self, settings: Settings, number: int) -> int:
        return settings.steps

    def train(
        self,
        model: Weights,
        cases: Cases,
        settings: Settings,
        steps: int,
        seed: int,
        minimum: SpeakerMinimum,
    ) -> Weights:
        random, kept = np.random.default_rng(seed), 1 - settings.dropout
        optimiser = _AdamW(model, settings)
        model = optimiser.model
        weights = cases.weights(settings.class_weight_exponent)
        targets = cases.targets * weights[:, None]
        for _ in range(steps):
            order = random.permutation(len(targets))
            masks = [
                (random.random((len(order), model[bias].size), "f") < kept) / np.float32(kept)
                for bias in ("bias0", "bias1")
            ]
            for at in range(0, len(order), settings.batch_size):
                batch = order[at : at + settings.batch_size]
                own = [mask[batch] for mask in masks]
                optimiser.step(gradient(model, cases.values[batch], targets[batch], own))
        return model

    def accepts(
        self, update: Weights, model: Weights, width: int, classes: int, steps: int
    ) -> bool:
        return aggregation.conforms(update, aggregation.shapes_of(model))

    def merge(self, model: Weights, updates: Sequence[Weights]) -> Weights:
        average = aggregation.Average(model)
        for update in updates:
            average.add(update)
        return average.result()

    def margins(self, model: Weights, values: Floats, classes: int) -> Floats:
        return _forward(model, values, (1.0, 1.0))[-1]
