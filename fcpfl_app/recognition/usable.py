"""Which rows recognition can use."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.corpus.audio import MAX_UTTERANCE_SECONDS
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.usable import CheckedRows, Exclusion, check_rows
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone

# All that `obstacle` needs of the usual English backbones, so that a check needs no download.
ENGLISH_NAMES = ("facebook/wav2vec2-base-960h", "facebook/data2vec-audio-large-960h")
_TOKENS = ("<pad>", "<s>", "</s>", "<unk>", *"|ETAONIHSRDLUMWCFGYPBVK'XJQZ")
_FRAMES = {"conv_kernel": [10, 3, 3, 3, 3, 2, 2], "conv_stride": [5, 2, 2, 2, 2, 2, 2]}
ENGLISH = Wav2Vec2Backbone.of(
    Path(), {**_FRAMES, "pad_token_id": 0}, {token: i for i, token in enumerate(_TOKENS)}
)


def obstacle(backbone: Backbone, utterance: Utterance) -> Exclusion | None:
    """A dev or test row stays if the model merely cannot write it: dropping it would flatter."""
    row, alphabet = utterance.row, backbone.alphabet
    text = alphabet.normalise(row.text)
    if row.split == "train" and not text:
        return Exclusion(row, "no text", "Its text has no words. Write what was said.")
    if row.split == "train" and (lacking := alphabet.lacks(text)):
        detail = f"The backbone cannot write {' '.join(lacking)}. Spell the text without them."
        return Exclusion(row, "outside the alphabet", detail)
    if not backbone.fits(text, utterance.clip.samples):
        detail = f"{utterance.clip.seconds:.2f} s cannot hold its text. Correct the text or times."
        return Exclusion(row, "too short for its text", detail)
    return None


def usable_rows(rows: Iterable[Row], cache: Cache | None, backbone: Backbone) -> CheckedRows:
    return check_rows(rows, cache, MAX_UTTERANCE_SECONDS, partial(obstacle, backbone))
