"""Reading batches ahead, so that the device does not wait for the disk."""

import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from fcpfl_app.base.errors import is_out_of_memory
from fcpfl_app.speech import hardware

_MOST_READERS, _CPU = 8, torch.device("cpu")
A = TypeVar("A")
B = TypeVar("B")


def read_ahead(
    read: Callable[[A], B], items: Iterable[A], device: torch.device = _CPU
) -> Iterator[B]:
    """`read` of each item in order, from threads that stay a little ahead.

    A GPU leaves the cores free to decode and augment, so then each gets a thread.
    """
    readers = 1 if device.type == "cpu" else min(_MOST_READERS, torch.get_num_threads())

    def result(item: A, future: Future[B]) -> B:
        error = future.exception()
        if not (isinstance(error, Exception) and is_out_of_memory(error)):
            return future.result()
        # A cache miss needs the device, which the caller had filled. It is free now.
        traceback.clear_frames(error.__traceback__)
        hardware.release_memory()
        return read(item)

    with ThreadPoolExecutor(readers) as reader:
        waiting: deque[tuple[A, Future[B]]] = deque()
        for item in items:
            waiting.append((item, reader.submit(read, item)))
            if len(waiting) > readers + 1:
                yield result(*waiting.popleft())
        while waiting:
            yield result(*waiting.popleft())
