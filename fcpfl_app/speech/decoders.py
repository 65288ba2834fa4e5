"""Building the decoder that a `DecoderSpec` describes."""

from collections.abc import Sequence

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech import language_models
from fcpfl_app.speech.backbone import Backbone, CtcBackbone
from fcpfl_app.speech.beam_search import BeamSearch
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.decoding import Decoder, Greedy
from fcpfl_app.speech.phrases import Phrases
from fcpfl_app.speech.text_scores import TextScores


def build_decoder(
    spec: DecoderSpec,
    backbone: Backbone,
    pause_seconds: float | None = None,
    held_out: Sequence[str] = (),
) -> Decoder:
    """A language model that is built from plain text never sees the `held_out` transcripts."""
    if spec.kind == "greedy":
        return Greedy(pause_seconds)
    if not isinstance(backbone, CtcBackbone):
        raise InputError(
            "Beam search needs frame posteriors, which only a CTC backbone gives. "
            'Set decoder to "greedy", or choose a CTC backbone.'
        )
    name = spec.language_model
    models = language_models.load(name, backbone, held_out) if name else ()
    listed = [
        text for line in spec.vocabulary if (text := language_models.words_of(line, backbone))
    ]
    scores = TextScores(
        models, Phrases(listed) if listed else None, spec.lm_weight, spec.word_bonus
    )
    return BeamSearch(scores, spec.beam_width, pause_seconds)
