"""The speaker minimum: no number leaves a site unless enough people stand behind it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row

Group = TypeVar("Group", bound=Hashable)


def speakers_in(utterances: Iterable[Utterance]) -> int:
    return len({utterance.row.speaker for utterance in utterances})


def speakers_by(utterances: Iterable[Utterance], group: Callable[[Row], Group]) -> Counter[Group]:
    return Counter(name for name, _ in {(group(u.row), u.row.speaker) for u in utterances})


@dataclass(frozen=True)
class SpeakerMinimum:
    min_speakers: int

    def each_met(self, speakers: NDArray[Any]) -> NDArray[np.bool_]:
        return speakers >= self.min_speakers

    def met(self, speakers: int) -> bool:
        return bool(self.each_met(np.asarray(speakers)))

    def too_small(
        self, utterances: Iterable[Utterance], group: Callable[[Row], Group]
    ) -> set[Group]:
        """The groups, such as splits or labels, that have too few speakers."""
        return {name for name, n in speakers_by(utterances, group).items() if not self.met(n)}


NO_MINIMUM = SpeakerMinimum(1)  # for what stays where it is computed
