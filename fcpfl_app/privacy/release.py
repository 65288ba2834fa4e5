"""The one step that every array passes before it leaves a site."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.privacy.minimum import SpeakerMinimum

WEIGHT = "#weight"  # the array in an update that says how much it counts


@dataclass(frozen=True)
class Contribution:
    """A site's term in one of the coordinator's sums."""

    arrays: Weights
    speakers: int  # how many people it was computed from


def weighted(trained: Weights, weight: float) -> Weights:
    """An update: the terms `weight * (trained - start)` and `weight`, as their two factors.

    The coordinator has `start`, and multiplies them out. As a product in 32 bits they would be
    rounded, and in 64 they would take twice the traffic.
    """
    return {**trained, WEIGHT: np.array([weight], np.float64)}


def halved(trained: Weights) -> Weights:
    """In 16 bits, which keep three digits and halve the traffic."""
    return {name: array.astype(np.float16) for name, array in trained.items()}


def as_terms(arrays: Weights, start: Weights) -> Weights:
    """An update multiplied out, for a masked sum. Any other arrays are their own terms."""
    if WEIGHT not in arrays:
        return arrays
    weight = float(arrays[WEIGHT][0])
    changes = {name: arrays[name].astype(np.float64) - value for name, value in start.items()}
    return {name: weight * change for name, change in changes.items()} | {WEIGHT: arrays[WEIGHT]}


def release(
    contributions: Mapping[Part, Contribution], minimum: SpeakerMinimum
) -> dict[Part, Weights]:
    """The arrays that may leave. A part that is left out counts as zeros in the sum."""
    if private := [part for part in contributions if not part.may_leave]:
        raise TypeError(f"A {private[0].owner}'s own part may never leave the site.")
    return {part: c.arrays for part, c in contributions.items() if minimum.met(c.speakers)}
