"""Which words a recogniser replaced, missed or added. All of this stays at the site."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple, cast

import jiwer

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.counts import Scored

Kind = Literal["equal", "substitute", "delete", "insert"]


@dataclass(frozen=True)
class Attempts:
    """A model's transcripts beside their recordings."""

    utterances: Sequence[Utterance]
    scored: Sequence[Scored]
    trained_texts: Collection[str] | None  # None if they are not known
    secret: bytes  # for resampling


class Pair(NamedTuple):
    kind: Kind
    said: str
    written: str


def align(item: Scored, by_characters: bool = False) -> list[Pair]:
    """The alignment that `counts.count` counts the errors of."""
    process = jiwer.process_characters if by_characters else jiwer.process_words
    found = process(item.reference, item.hypothesis)
    said, written = found.references[0], found.hypotheses[0]
    return [
        Pair(cast(Kind, chunk.type), one, other)
        for chunk in found.alignments[0]
        for one, other in zip_longest(
            said[chunk.ref_start_idx : chunk.ref_end_idx],
            written[chunk.hyp_start_idx : chunk.hyp_end_idx],
            fillvalue="",
        )
    ]
