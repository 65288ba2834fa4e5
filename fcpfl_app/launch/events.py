"""What a caller is told while work goes on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ProgressEvent:
    """One piece of news from a call that is still working. `str` gives its text.

    Attributes:
        kind: A "note" is a finding or a warning, and comes once. A "step" says what is being done
            now, and comes again while that lasts.
        text: The news, for people. Its wording may change between releases.
        seconds_left: An estimate of the time until the call ends, if there is one. It is 0 once
            the work is taking longer than estimated.
        share: How much of the step is done, from 0 to 1, if that is known.
    """

    kind: Literal["note", "step"]
    text: str
    seconds_left: float | None = None
    share: float | None = None

    def __str__(self) -> str:
        return self.text


ProgressCallback = Callable[[ProgressEvent], object]
