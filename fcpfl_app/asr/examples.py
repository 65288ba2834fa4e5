"""Which rows recognition can use."""

from collections.abc import Iterable
from functools import partial

from fcpfl_app.asr.alphabet import frames_needed
from fcpfl_app.asr.backbone import Backbone
from fcpfl_app.cache import Cache
from fcpfl_app.corpus.audio import MAX_UTTERANCE_SECONDS
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.usable import Exclusion, Sifted, sift


def obstacle(backbone: Backbone, utterance: Utterance) -> Exclusion | None:
    """A dev or test row stays if the model merely cannot write it: dropping it would flatter."""
    row, alphabet = utterance.row, backbone.alphabet
    text = alphabet.normalise(row.text)
    if row.split == "train" and not text:
        return Exclusion(row, "no text", "Its text has no words. Write what was said.")
    if row.split == "train" and not alphabet.can_write(text):
        return Exclusion(row, "outside the alphabet", "The backbone cannot write its text.")
    if frames_needed([ord(symbol) for symbol in text]) > backbone.frames(utterance.clip.samples):
        detail = f"{utterance.clip.seconds:.2f} s cannot hold its text. Correct the text or times."
        return Exclusion(row, "too short for its text", detail)
    return None


def usable_rows(rows: Iterable[Row], cache: Cache | None, backbone: Backbone) -> Sifted:
    return sift(rows, cache, MAX_UTTERANCE_SECONDS, partial(obstacle, backbone))
