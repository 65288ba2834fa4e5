"""Differential privacy for each patient: the sampled Gaussian mechanism, and its accounting.

All randomness comes from the operating system, since the coordinator knows every seed of a run.
"""

import os
from collections.abc import Callable, Iterable
from typing import Annotated

import numpy as np
from pydantic import Field

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Count, Floats, Positive, Value

# Opacus's own orders stop at 63, which cannot show an epsilon below about 0.1.
_ORDERS = [*(1 + tenths / 10 for tenths in range(1, 100)), *range(12, 64), 96, 128, 256, 512]
_DRAWS = 4
Spending = tuple[float, float, int]  # the multiplier, the sampling rate and the steps


class Noise(Value):
    """What a run asks of each site. The site does its own accounting."""

    epsilon: Positive  # the most that the whole run may spend
    delta: Annotated[float, Field(gt=0, lt=1)]
    steps: Count  # in the whole run
    multiplier: Annotated[float, Field(ge=0.05, le=1e6)]  # the noise's deviation, over `clip`
    rate: Annotated[float, Field(ge=1e-4, le=1)]  # each patient's chance of being in a step
    clip: Annotated[float, Field(ge=1e-9, le=1e9)]  # the longest that one's contribution may be


def epsilon_of(history: Iterable[Spending], delta: float) -> float:
    from opacus.accountants import RDPAccountant  # it loads torch

    accountant = RDPAccountant()
    accountant.history = list(history)
    return max(0.0, float(accountant.get_epsilon(delta, alphas=_ORDERS)))


def calibrated(epsilon: float, delta: float, steps: int, rate: float, clip: float) -> Noise:
    """The least noise with which so many steps stay within `epsilon`."""
    from opacus.accountants.utils import get_noise_multiplier

    try:
        multiplier = get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=rate,
            steps=steps,
            epsilon_tolerance=epsilon / 200,
            alphas=_ORDERS,
        )
        return Noise(
            epsilon=epsilon, delta=delta, steps=steps, multiplier=multiplier, rate=rate, clip=clip
        )
    except ValueError as error:
        raise InputError(
            f"No noise suits dp-epsilon = {epsilon:g} with these settings. Choose a value from "
            "about 0.1 to 50."
        ) from error


def _uniform(count: int) -> Floats:
    """Strictly between 0 and 1."""
    bits = np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(12)
    return (bits + 0.5) / 2**52


def _gaussian(count: int) -> Floats:
    """A sum of draws, so that its last bits do not betray it (Holohan and Braghin, 2021)."""
    from scipy.special import ndtri

    return np.asarray(sum(ndtri(_uniform(count)) for _ in range(_DRAWS)) / np.sqrt(_DRAWS))


def clipped(contribution: Floats, clip: float) -> Floats:
    """One that is not finite counts as zero, since an error would depend on that patient."""
    exact = contribution.astype(np.float64)
    norm = float(np.linalg.norm(exact))
    return exact * (clip / max(clip, norm)) if np.isfinite(norm) else np.zeros_like(exact)


def noisy_sum(noise: Noise, patients: int, size: int, of: Callable[[int], Floats]) -> Floats:
    """One step. `of` gives a patient's whole contribution, from their speech and nobody else's."""
    total = _gaussian(size) * (noise.multiplier * noise.clip)
    for patient in np.flatnonzero(_uniform(patients) < noise.rate):
        total += clipped(of(int(patient)), noise.clip)
    return total
