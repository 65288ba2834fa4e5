"""Which utterances CTC can learn from."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from fcpfl_app.asr.alphabet import frames_needed
from fcpfl_app.asr.backbone import Backbone
from fcpfl_app.corpus.clips import Utterance

Reason = Literal["silent", "no text", "outside the alphabet", "too short for its text"]


def obstacle(utterance: Utterance, backbone: Backbone) -> Reason | None:
    """Only training rows are ever left out: dropping hard test rows would flatter the score."""
    alphabet = backbone.alphabet
    text = alphabet.normalise(utterance.row.text)
    if utterance.clip.silent:
        return "silent"
    if not text:
        return "no text"
    if not alphabet.can_write(text):
        return "outside the alphabet"
    if frames_needed(alphabet.encode(text)) > backbone.frames(utterance.clip.samples):
        return "too short for its text"
    return None


def trainable(
    utterances: Iterable[Utterance], backbone: Backbone
) -> tuple[list[Utterance], dict[Reason, int]]:
    """The usable training rows, and how many were left out for each reason."""
    judged = [(u, obstacle(u, backbone)) for u in utterances if u.row.split == "train"]
    usable = [utterance for utterance, reason in judged if reason is None]
    return usable, dict(Counter(reason for _, reason in judged if reason))
