"""A recording as a decoder offers it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats

BLOCK_SAMPLES = 2**18
RATES = (1_000, 1_000_000)  # hertz. Any other comes from a mistake or a damaged header.
Fault = Literal["missing", "unreadable", "corrupt", "bad times", "too long"]


class AudioError(InputError):
    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def not_audio(path: Path, reason: str) -> AudioError:
    return AudioError(
        "corrupt", f"{path} is not readable audio ({reason.rstrip('.')}). Export it again."
    )


@dataclass(frozen=True)
class Stretch:
    """Audio of one rate and one number of channels. A file that was joined can have several."""

    rate: int
    channels: int
    frames: int
    # From a first frame, so many frames, as arrays of frames by channels.
    blocks: Callable[[int, int], Iterator[Floats]]

    @property
    def seconds(self) -> float:
        return self.frames / self.rate


@dataclass(frozen=True)
class Source:
    stretches: tuple[Stretch, ...]
    lacking: float = 0.0  # the seconds that the header promises beyond what is there
    tracks: int = 1  # of sound, of which one is read
    # Whether the samples are those that earlier releases cached features of.
    as_cached: bool = False

    @property
    def seconds(self) -> float:
        return sum(stretch.seconds for stretch in self.stretches)

    @property
    def channels(self) -> int:
        return max(stretch.channels for stretch in self.stretches)
