"""What may leave a public function: progress events and the two documented errors."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fcpfl_app.base.errors import InputError, RunError, is_out_of_memory
from fcpfl_app.base.writable import explain
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent


@contextmanager
def public_call(
    progress: ProgressCallback | None = None,
) -> Iterator[Callable[[ProgressEvent], None]]:
    """Yields the function that reports progress. The callback's own errors pass unchanged."""
    if progress is not None and not callable(progress):
        raise InputError(f"progress is {progress!r}, but must be a function, such as print.")
    from_callback: list[Exception] = []

    def report(event: ProgressEvent) -> None:
        try:
            if progress is not None:
                progress(event)
        except Exception as error:
            from_callback.append(error)
            raise

    try:
        yield report
    except (InputError, RunError):
        raise
    except Exception as error:
        if error in from_callback:
            raise
        raise RunError(_cause(error)) from error


def steps(report: ProgressCallback) -> Callable[[str, float | None], None]:
    """A function that takes a step's name and the share of it that is done."""
    began = time.monotonic()

    def step(text: str, share: float | None) -> None:
        nonlocal began
        began = began if share else time.monotonic()
        left = (time.monotonic() - began) * (1 - share) / share if share else None
        report(ProgressEvent("step", text, left, share))

    return step


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return explain(error)
    if is_out_of_memory(error):
        return "The memory ran out. Free some, or choose a smaller model or another device."
    return f"fcpfl failed ({type(error).__name__}: {error}). Please report this as a bug."
