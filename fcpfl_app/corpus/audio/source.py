"""A recording as a decoder offers it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats

BLOCK_SAMPLES = 2**18
Fault = Literal["missing", "unreadable", "corrupt", "bad times", "too long"]


class AudioError(InputError):
    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


@dataclass(frozen=True)
class Source:
    rate: int
    frames: int
    # From a first frame, so many frames or all the rest, as arrays of frames by channels.
    blocks: Callable[[int, int | None], Iterator[Floats]]

    @property
    def seconds(self) -> float:
        return self.frames / self.rate
