"""Which rows can be used. `fcpfl check` and training both decide it here."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from fcpfl_app.cache import Cache
from fcpfl_app.corpus.clips import Utterance, open_clip
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.errors import InputError

Reason = Literal[
    "missing",
    "corrupt",
    "too long",
    "silent",
    "duplicate",
    "in two splits",
    "no text",
    "outside the alphabet",
    "too short for its text",
    "no label",
    "rare label",
    "too short",
    "no voice",
]


@dataclass(frozen=True)
class Exclusion:
    row: Row
    reason: Reason
    detail: str  # what is wrong and the cure. It can name a file, so it never leaves a site.


Rule = Callable[[Utterance], Exclusion | None]


@dataclass(frozen=True)
class Sifted:
    usable: list[Utterance]
    excluded: list[Exclusion]

    @property
    def counts(self) -> dict[Reason, int]:
        return dict(Counter(exclusion.reason for exclusion in self.excluded))

    def part(self, wanted: Callable[[Row], bool]) -> "Sifted":
        return Sifted(
            [u for u in self.usable if wanted(u.row)], [e for e in self.excluded if wanted(e.row)]
        )

    def or_refuse(self) -> "Sifted":
        """When most rows are unusable, the fault is in the manifest and not in its rows."""
        if len(self.excluded) > len(self.usable):
            first = self.excluded[0]
            raise InputError(
                f"{first.row.where}: {first.detail} In all, {len(self.excluded)} of "
                f"{len(self.excluded) + len(self.usable)} rows are unusable. "
                "`fcpfl check` lists them."
            )
        return self


def sift(rows: Iterable[Row], cache: Cache | None, longest: float, rule: Rule) -> Sifted:
    """`longest` is in seconds, and `rule` is the task's own."""
    usable, excluded = [], []
    for row in rows:
        try:
            utterance = Utterance(row, open_clip(row, cache, longest))
        except InputError as error:
            excluded.append(
                Exclusion(row, "corrupt" if row.audio.exists() else "missing", str(error))
            )
            continue
        if utterance.clip.silent:
            excluded.append(Exclusion(row, "silent", f"{row.audio} is silent. Record it again."))
        elif exclusion := rule(utterance):
            excluded.append(exclusion)
        else:
            usable.append(utterance)
    return Sifted(usable, excluded)
