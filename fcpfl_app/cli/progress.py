"""The API's progress events, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from fcpfl_app.launch.events import ProgressCallback, ProgressEvent

_REMINDER_SECONDS = 60


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    )


class _StepLine:
    """Rich draws it afresh for each frame, so its clocks run between events."""

    def __init__(self, step: ProgressEvent, began: float) -> None:
        self._step, self._began, self._told = step, began, time.monotonic()

    def __rich__(self) -> Text:
        now, estimate = time.monotonic(), "estimating time left"
        if self._step.seconds_left is not None:
            left = self._step.seconds_left - (now - self._told)
            estimate = f"about {clock(left)} left" if left > 0 else "taking longer than estimated"
        return Text(f"[{clock(now - self._began)}] {self._step.text} ({estimate})")


@contextmanager
def shown() -> Iterator[ProgressCallback]:
    """A run's notes, above a spinner with its step. Off a terminal, one line per change of step."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    began, spinner = time.monotonic(), console.status("")
    last_step, printed_at = "", 0.0

    def show(event: ProgressEvent) -> None:
        nonlocal last_step, printed_at
        if event.kind == "note":
            console.print(event.text)
        elif console.is_terminal:
            spinner.update(_StepLine(event, began))
            spinner.start()
        elif event.text != last_step or time.monotonic() - printed_at > _REMINDER_SECONDS:
            console.print(_StepLine(event, began))
            last_step, printed_at = event.text, time.monotonic()

    try:
        yield show
    finally:
        spinner.stop()


@contextmanager
def bar() -> Iterator[ProgressCallback | None]:
    """A bar for the share of a step that is done, on a terminal only."""
    console = Console(stderr=True, soft_wrap=True)
    if not console.is_terminal:
        yield None
        return
    # Rich would also move what is printed into a file or a pipe onto the terminal.
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task("", total=None, visible=False)

        def show(event: ProgressEvent) -> None:
            total = None if event.share is None else 1
            progress.update(
                task, description=event.text, total=total, completed=event.share, visible=True
            )

        yield show
