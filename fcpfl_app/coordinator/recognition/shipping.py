"""How many models travel at once, so that the coordinator's memory does not grow with the study."""

from collections.abc import Sequence
from typing import TypeVar

from fcpfl_app.base.values import Weights

IN_FLIGHT_BYTES = 200_000_000  # each way. Flower and the coordinator hold several copies of them.
_FEWEST_SITES = 5  # a wave waits for the one before it, so a small study goes in one
T = TypeVar("T")


def shipments(model: Weights, models: int, sites: int, whole: bool) -> list[list[int]]:
    """The models that travel together. `whole` ones, unlike adapters, go one at a time."""
    return _parts(range(models), 1 if whole else max(1, _room(model) // max(1, sites)))


def waves(sites: Sequence[str], model: Weights) -> list[list[str]]:
    """The sites that are asked together, when even one model for each is too much."""
    return _parts(sites, max(_FEWEST_SITES, _room(model)))


def _room(model: Weights) -> int:
    return IN_FLIGHT_BYTES // sum(value.nbytes for value in model.values())


def _parts(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[at : at + size]) for at in range(0, len(items), size)]
