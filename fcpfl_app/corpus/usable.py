"""Which rows can be used. `fcpfl check` and training both decide it here."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.clips import Utterance, open_clip
from fcpfl_app.corpus.manifest import Row

Reason = Literal[
    "missing",
    "unreadable",
    "corrupt",
    "bad times",
    "too long",
    "silent",
    "duplicate",
    "in two splits",
    "unintelligible",
    "no text",
    "outside the alphabet",
    "too short for its text",
    "no label",
    "rare label",
    "too short",
    "no voice",
]
_DECODERS, _BATCH_ROWS = 2, 16
CANCELLING = (
    "The channels are in opposite phase and cancel each other, as with a miswired cable. Choose "
    "one in a channel column."
)


@dataclass(frozen=True)
class Exclusion:
    row: Row
    reason: Reason
    detail: str  # what is wrong and the cure. It can name a file, so it never leaves a site.


Rule = Callable[[Utterance], Exclusion | None]


@dataclass(frozen=True)
class CheckedRows:
    usable: list[Utterance]
    excluded: list[Exclusion]

    @property
    def counts(self) -> dict[Reason, int]:
        return dict(Counter(exclusion.reason for exclusion in self.excluded))

    def part(self, wanted: Callable[[Row], bool]) -> "CheckedRows":
        return CheckedRows(
            [u for u in self.usable if wanted(u.row)], [e for e in self.excluded if wanted(e.row)]
        )

    @property
    def mostly_unusable(self) -> bool:
        return len(self.excluded) > len(self.usable)

    def or_refuse(self) -> "CheckedRows":
        """When most rows are unusable, the fault is in the manifest and not in its rows."""
        if self.mostly_unusable:
            first = self.excluded[0]
            raise MostlyUnusable(
                self,
                f"{first.row.where}: {first.detail} In all, {len(self.excluded)} of "
                f"{len(self.excluded) + len(self.usable)} rows are unusable. "
                "`fcpfl check` lists them.",
            )
        return self


class MostlyUnusable(InputError):
    """It carries the rows, for `fcpfl check` to list."""

    def __init__(self, rows: CheckedRows, message: str) -> None:
        super().__init__(message)
        self.rows = rows


def check_rows(rows: Iterable[Row], cache: Cache | None, longest: float, rule: Rule) -> CheckedRows:
    """`longest` is in seconds, and `rule` is the task's own. Both lists keep the rows' order."""
    outcomes = [
        found if isinstance(found, Exclusion) else rule(found) or found
        for found in _heard(rows, cache, longest)
    ]
    # Last, so that an unusable copy never costs the usable one its place.
    for find in (_duplicates, _split_takes):
        passed = {i: v for i, v in enumerate(outcomes) if isinstance(v, Utterance)}
        for index, exclusion in find(passed):
            outcomes[index] = exclusion
    return CheckedRows(
        [outcome for outcome in outcomes if isinstance(outcome, Utterance)],
        [outcome for outcome in outcomes if isinstance(outcome, Exclusion)],
    )


def _heard(
    rows: Iterable[Row], cache: Cache | None, longest: float
) -> Iterator[Utterance | Exclusion]:
    """Without a cache every recording is decoded, which threads can share."""
    hear, waiting = partial(_hear, cache=cache, longest=longest), iter(rows)
    if cache:
        yield from map(hear, waiting)
        return
    with ThreadPoolExecutor(_DECODERS) as pool:
        while batch := list(islice(waiting, _BATCH_ROWS)):  # a few, so that progress stays true
            yield from pool.map(hear, batch)


def _hear(row: Row, cache: Cache | None, longest: float) -> Utterance | Exclusion:
    try:
        utterance = Utterance(row, open_clip(row, cache, longest))
    except AudioError as error:
        return Exclusion(row, error.fault, str(error))
    if utterance.clip.silent and utterance.clip.doubts.cancel:
        return Exclusion(row, "silent", f"{row.audio} is silent when mixed. {CANCELLING}")
    if utterance.clip.silent:
        return Exclusion(row, "silent", f"{row.audio} is silent. Record it again.")
    return utterance


def _repeats(
    utterances: dict[int, Utterance], key: Callable[[Utterance], Hashable]
) -> Iterator[tuple[int, Row, Row]]:
    """Each row that repeats a key, with the one that stays: training's first, or else the first."""
    kept: dict[Hashable, int] = {}
    for index in sorted(utterances, key=lambda i: utterances[i].row.split != "train"):
        if (first := kept.setdefault(key(utterances[index]), index)) != index:
            yield index, utterances[index].row, utterances[first].row


def _duplicates(utterances: dict[int, Utterance]) -> Iterator[tuple[int, Exclusion]]:
    for index, row, kept in _repeats(utterances, lambda u: u.clip.sound):
        what = f"{row.audio} has the same audio" if row.recorded else "It has the same text"
        same = f"{what} as row {kept.number}"
        if row.split == kept.split:
            yield index, Exclusion(row, "duplicate", f"{same}. Remove one, or correct the path.")
        else:
            detail = f"{same}, which is in {kept.split}. Remove one, or correct the path."
            yield index, Exclusion(row, "in two splits", detail)


def _split_takes(utterances: dict[int, Utterance]) -> Iterator[tuple[int, Exclusion]]:
    takes = {index: u for index, u in utterances.items() if u.row.take}
    for index, row, kept in _repeats(takes, lambda u: (u.row.speaker, u.row.take)):
        if row.split != kept.split:
            detail = (
                f"Row {kept.number} records the same take ({row.take}), and is in {kept.split}. "
                "Give both one split."
            )
            yield index, Exclusion(row, "in two splits", detail)
