"""A patient's own words and phrases, as a vocabulary for the decoder."""

from collections import Counter
from collections.abc import Iterable

from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoder_spec import MAX_PHRASE_LENGTH, MAX_PHRASES, DecoderSpec

_SHORTEST_WORD = 4  # shorter ones are mostly "the" and "of", which would crowd out other words


def with_phrases(spec: DecoderSpec, texts: Iterable[str], backbone: Backbone) -> DecoderSpec:
    """After its own vocabulary come each whole text and its longer words, the commonest first."""
    counts: Counter[str] = Counter()
    for text in map(backbone.scoring_text, texts):
        counts.update({text, *(word for word in text.split() if len(word) >= _SHORTEST_WORD)})
    known = set(map(backbone.scoring_text, spec.vocabulary))
    learnt = [entry for entry in counts if 0 < len(entry) <= MAX_PHRASE_LENGTH]
    learnt = sorted(set(learnt) - known, key=lambda entry: (-counts[entry], entry))
    return spec.model_copy(update={"vocabulary": (*spec.vocabulary, *learnt)[:MAX_PHRASES]})
