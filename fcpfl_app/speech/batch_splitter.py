"""Splitting a batch that does not fit in memory."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from fcpfl_app.base.errors import is_out_of_memory
from fcpfl_app.speech import hardware

B = TypeVar("B")


class BatchSplitter:
    """Learns from running out of memory how many padded frames fit at once."""

    def __init__(self) -> None:
        self._frames = math.inf

    def attempt(self, lengths: Sequence[int], work: Callable[[list[slice]], B]) -> B:
        """`work` gets the parts of a batch. It must be able to start again after a failure."""
        while True:
            size = int(max(1, min(len(lengths), self._frames / max(lengths))))
            try:
                return work([slice(at, at + size) for at in range(0, len(lengths), size)])
            except (MemoryError, RuntimeError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            # Out here, since the traceback holds on to the tensors of the failed attempt.
            self._frames = math.ceil(size / 2) * max(lengths)
            hardware.release_memory()
