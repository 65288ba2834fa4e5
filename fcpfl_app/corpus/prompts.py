"""Splitting by prompt. The seed and the words decide, so sites agree without showing any text."""

from fcpfl_app.base import seeds
from fcpfl_app.corpus import languages, marks
from fcpfl_app.corpus.text import scoring_text


def place_of(text: str, seed: int) -> float:
    """From 0 to 1. Case, punctuation and spaces have no say, nor the backbone or the language."""
    words = scoring_text(marks.without(text), languages.ENGLISH).replace(" ", "")
    return seeds.derive(seed, "prompt", words) / 2**32
