"""Which rows recognition can use."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.corpus import marks
from fcpfl_app.corpus.audio import MAX_UTTERANCE_SECONDS
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.usable import CheckedRows, Exclusion, check_rows
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.wav2vec2.backbone import LIBRISPEECH, Wav2Vec2Backbone

# All that `obstacle` needs of the usual English backbones, so that a check needs no download.
ENGLISH_NAMES = ("facebook/wav2vec2-base-960h", "facebook/data2vec-audio-large-960h")
_FRAMES = {"conv_kernel": [10, 3, 3, 3, 3, 2, 2], "conv_stride": [5, 2, 2, 2, 2, 2, 2]}
ENGLISH = Wav2Vec2Backbone.of(
    Path(), {**_FRAMES, "pad_token_id": 0}, {token: i for i, token in enumerate(LIBRISPEECH)}
)


def obstacle(backbone: Backbone, utterance: Utterance) -> Exclusion | None:
    """Why the backbone cannot train on a row. It has no say in dev and test rows."""
    row, clip, alphabet = utterance.row, utterance.clip, backbone.alphabet
    if row.split != "train":
        return None
    if not (text := alphabet.normalise(row.text)):
        return _no_text(row)
    if lacking := alphabet.lacks(text):
        detail = f"The backbone cannot write {' '.join(lacking)}. Spell the text without them."
        return Exclusion(row, "outside the alphabet", detail)
    if clip.seconds > (longest := backbone.longest_training_seconds):
        detail = f"It lasts {clip.seconds:.1f} s, and the backbone trains on at most {longest:g} s."
        return Exclusion(row, "too long", f"{detail} Cut it into rows with start and end times.")
    return None if backbone.fits(text, clip.samples) else _too_short(utterance)


def _no_text(row: Row) -> Exclusion:
    return Exclusion(row, "no text", "Its text has no words. Write what was said.")


def _too_short(utterance: Utterance) -> Exclusion:
    detail = f"{utterance.clip.seconds:.2f} s cannot hold its text. Correct the text or times."
    return Exclusion(utterance.row, "too short for its text", detail)


def _unsayable(backbone: Backbone, utterance: Utterance) -> Exclusion | None:
    """The same for every backbone: no one says fifty letters a second."""
    if marks.hide_words(utterance.row.text, backbone.language):
        detail = "A mark in its text stands for words that are not written. Write them, or cut "
        return Exclusion(utterance.row, "unintelligible", f"{detail}the row to the part before it.")
    text = backbone.scoring_text(utterance.row.text)
    if utterance.row.split == "train" and not text:
        return _no_text(utterance.row)
    return None if ENGLISH.fits(text, utterance.clip.samples) else _too_short(utterance)


def _without_language(backbone: Backbone, utterance: Utterance) -> Exclusion | None:
    if utterance.row.split == "train":
        return obstacle(backbone, utterance)
    fits = backbone.fits(backbone.scoring_text(utterance.row.text), utterance.clip.samples)
    return None if fits else _too_short(utterance)


def _unmarked(row: Row, language: str) -> Row:
    """A mark that hides words stays, for `_unsayable` to find."""
    if marks.hide_words(row.text, language):
        return row
    words = marks.without(row.text, language)
    return row if words == row.text else replace(row, text=words)


def usable_rows(rows: Iterable[Row], cache: Cache | None, backbone: Backbone) -> CheckedRows:
    """Given a language, the dev and test rows are the same for every backbone."""
    if backbone.language is None:
        return check_rows(rows, cache, MAX_UTTERANCE_SECONDS, partial(_without_language, backbone))
    rows = [_unmarked(row, backbone.language) for row in rows]
    common = check_rows(rows, cache, MAX_UTTERANCE_SECONDS, partial(_unsayable, backbone))
    # Only now, or the backbone would decide which copy of a duplicate stays.
    obstacles = [obstacle(backbone, utterance) for utterance in common.usable]
    place = {id(row): index for index, row in enumerate(rows)}
    return CheckedRows(
        [u for u, found in zip(common.usable, obstacles, strict=True) if found is None],
        sorted([*common.excluded, *filter(None, obstacles)], key=lambda e: place[id(e.row)]),
    )
