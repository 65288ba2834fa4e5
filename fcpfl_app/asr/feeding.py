"""Keeping the device fed: batches are read ahead, and split when they do not fit."""

import math
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fcpfl_app.asr import hardware
from fcpfl_app.errors import is_out_of_memory

_AHEAD = 2
A = TypeVar("A")
B = TypeVar("B")


def read_ahead(read: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`read` of each item in order, from a thread that stays a little ahead."""

    def result(item: A, future: Future[B]) -> B:
        error = future.exception()
        if not (isinstance(error, Exception) and is_out_of_memory(error)):
            return future.result()
        # A cache miss needs the device, which the caller had filled. It is free now.
        traceback.clear_frames(error.__traceback__)
        hardware.release_memory()
        return read(item)

    with ThreadPoolExecutor(1) as reader:
        waiting: deque[tuple[A, Future[B]]] = deque()
        for item in items:
            waiting.append((item, reader.submit(read, item)))
            if len(waiting) > _AHEAD:
                yield result(*waiting.popleft())
        while waiting:
            yield result(*waiting.popleft())


class Room:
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
