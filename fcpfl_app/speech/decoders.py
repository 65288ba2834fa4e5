"""Building the decoder that a `DecoderSpec` describes."""

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech import language_models
from fcpfl_app.speech.backbone import Backbone, CtcBackbone
from fcpfl_app.speech.beam_search import BeamSearch
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.decoding import Decoder, Greedy
from fcpfl_app.speech.phrases import Phrases
from fcpfl_app.speech.text_scores import TextScores


def build_decoder(
    spec: DecoderSpec, backbone: Backbone, pause_seconds: float | None = None
) -> Decoder:
    if spec.kind == "greedy":
        return Greedy(pause_seconds)
    if not isinstance(backbone, CtcBackbone):
        raise InputError(
            "Beam search needs frame posteriors, which only a CTC backbone gives. "
            'Set decoder to "greedy", or choose a CTC backbone.'
        )
    model = language_models.load(spec.language_model, backbone) if spec.language_model else None
    listed = [backbone.scoring_text(phrase).lower() for phrase in spec.vocabulary]
    phrases = Phrases(filter(None, listed), spaced=True) if listed else None
    scores = TextScores(model, phrases, spec.lm_weight, spec.word_bonus)
    return BeamSearch(scores, spec.beam_width, pause_seconds)
