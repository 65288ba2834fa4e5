"""From a model's transcripts to error counts."""

from collections.abc import Sequence

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.counts import Scored
from fcpfl_app.recognition.fusion import Transcription
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.runner import Runner


def transcription_of(
    runner: Runner, layout: Layout, utterances: Sequence[Utterance]
) -> Transcription:
    clips = [utterance.clip for utterance in utterances]
    return Transcription(runner, layout, clips, memberships(runner, layout.router, clips))


def beside_references(
    utterances: Sequence[Utterance], texts: Sequence[str], backbone: Backbone
) -> list[Scored]:
    normalise = backbone.scoring_text
    return [
        Scored(u.row.speaker, normalise(u.row.text), normalise(text), u.row.take)
        for u, text in zip(utterances, texts, strict=True)
    ]
