"""The enrolled sites, with all that they have agreed on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.screening import Candidate, DescribeRecordingsReply, Job, ScreeningSpec

_MESSAGE_BYTES = 100e6
T = TypeVar("T")


@dataclass(frozen=True)
class Members:
    cohort: Cohort
    spec: ScreeningSpec
    described: Mapping[str, DescribeRecordingsReply]
    moments: Mapping[str, Parts]  # by site, or under masks only their sum
    scalers: Parts

    def place(self, site: str) -> int:
        """As a job's `without` names the site."""
        return list(self.described).index(site) + 1

    def training(self) -> list[str]:
        """Those that are connected and have training rows."""
        return [s for s in self.cohort.present() if self.described[s].splits["train"].speakers]

    def scalers_for(self, users: Iterable[Job | Candidate]) -> Parts:
        return {user.scaler: self.scalers[user.scaler] for user in users}

    def width(self, job: Job) -> int:
        return len(self.scalers[job.scaler]["deviation"])


def loads(items: Sequence[T], weigh: Callable[[T], int]) -> Iterator[list[T]]:
    """As many at a time as one message should carry. `weigh` gives an item's bytes."""
    load: list[T] = []
    total = 0
    for item in items:
        if load and total + weigh(item) > _MESSAGE_BYTES:
            yield load
            load, total = [], 0
        load.append(item)
        total += weigh(item)
    if load:
        yield load
