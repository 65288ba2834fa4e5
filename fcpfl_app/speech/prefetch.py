"""Reading batches ahead, so that the device does not wait for the disk."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fcpfl_app.base.errors import is_out_of_memory
from fcpfl_app.speech import hardware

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
