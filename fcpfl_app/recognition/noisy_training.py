"""One round under differential privacy: each patient's own update, clipped, summed and noised."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.base.weights import flat, unflat
from fcpfl_app.privacy.noise import Noise, noisy_sum
from fcpfl_app.recognition import training
from fcpfl_app.recognition.training import Example
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.spec import TrainingSpec


def change_from(
    recogniser: Recogniser, start: Weights, own: Sequence[Example], recipe: TrainingSpec, seed: int
) -> Floats:
    """What training on one patient's speech alone does to the weights."""
    try:
        trained = training.train(recogniser, start, own, recipe, seed).weights
    except RunError:  # it diverged. An error would show that without noise, so it counts as zero.
        return np.zeros_like(flat(start))
    return flat(trained) - flat(start)


def train(
    recogniser: Recogniser,
    start: Weights,
    patients: Sequence[Sequence[Example]],
    recipe: TrainingSpec,
    seed: int,
    noise: Noise,
) -> Weights:
    """Every patient has the same seed, so that none's training depends on who else is there."""
    origin = flat(start)
    total = noisy_sum(
        noise,
        len(patients),
        origin.size,
        lambda index: change_from(recogniser, start, patients[index], recipe, seed),
    )
    return unflat(origin + total / (noise.rate * len(patients)), start)
