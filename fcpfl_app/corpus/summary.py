"""Sums over utterances, which say nothing about any one of them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Literal

from fcpfl_app.base.values import Value
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row


class Amount(Value):
    utterances: int = 0
    speakers: int = 0
    seconds: float = 0.0


def amount(utterances: Sequence[Utterance]) -> Amount:
    return Amount(
        utterances=len(utterances),
        speakers=len({u.row.speaker for u in utterances}),
        seconds=round(sum(u.clip.seconds for u in utterances), 1),
    )


def seen(utterances: Sequence[Utterance], trait: Callable[[Row], str]) -> int:
    """How many test utterances have a text or speaker that also occurs in training."""
    trained = {trait(u.row) for u in utterances if u.row.split == "train"}
    return sum(trait(u.row) in trained for u in utterances if u.row.split == "test")


def prompt_kinds(
    trained: Sequence[Utterance], normalise: Callable[[str], str]
) -> Callable[[Row], Literal["seen", "unseen"]]:
    """Says of a row whether its whole text is that of one of `trained`."""
    texts = {normalise(u.row.text) for u in trained}
    return lambda row: "seen" if normalise(row.text) in texts else "unseen"


def fingerprint(utterances: Sequence[Utterance], purpose: str) -> str:
    """One hash of all the audio and cells. It survives a move to another folder."""
    content = [
        (
            *(u.clip.name, u.row.speaker, u.row.text, u.row.split, sorted(u.row.others.items())),
            # Only where given, so that runs without them can still be resumed.
            *([u.row.label, u.row.segments, u.row.take] if _has_more(u.row) else []),
        )
        for u in utterances
    ]
    return hashlib.sha256(json.dumps([purpose, content]).encode()).hexdigest()


def sound_key(utterances: Sequence[Utterance]) -> str:
    """For caching what is computed from them all. It changes when a reading is corrected."""
    return hashlib.sha256(json.dumps([u.clip.key for u in utterances]).encode()).hexdigest()


def resampling_secret(utterances: Sequence[Utterance]) -> bytes:
    """Only a holder of the recordings can know it, so only they can compute the draws' weights."""
    return bytes.fromhex(fingerprint(utterances, "resampling"))


def _has_more(row: Row) -> bool:
    return bool(row.label or row.segments or row.take)
