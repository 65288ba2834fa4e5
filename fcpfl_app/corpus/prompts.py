"""Splitting by prompt. The seed and the words decide, so sites agree without showing any text."""

from fcpfl_app.base import seeds
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.text import scoring_text

TEST_SHARE, DEV_SHARE = 0.2, 0.1


def split_of(text: str, seed: int) -> str:
    """Case, punctuation and spaces have no say, and nor has the run's backbone or language."""
    words = scoring_text(text, languages.ENGLISH).replace(" ", "")
    place = seeds.derive(seed, "prompt", words) / 2**32
    return "test" if place < TEST_SHARE else "dev" if place < TEST_SHARE + DEV_SHARE else "train"
