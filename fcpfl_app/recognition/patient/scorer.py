"""Scores on one patient's speech, whose intervals are over that patient's utterances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, Scored, tally
from fcpfl_app.metrics.intervals import UNITS, describe
from fcpfl_app.metrics.results.recognition import Metric
from fcpfl_app.recognition import evaluation
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.local_rounds import Networks
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.runner import Runner


@dataclass(frozen=True)
class Transcripts:
    items: Sequence[Scored]
    secret: bytes
    metric: Metric

    @cached_property
    def counts(self) -> ErrorCounts:
        return tally(self.items, self.secret)

    @property
    def errors(self) -> int:
        return int(self.counts.sums[UNITS[self.metric]])

    @property
    def score(self) -> dict[str, Any]:
        return describe([self.counts])

    def beside(self, before: Self) -> dict[str, Any]:
        """One speaker allows no test over speakers, so the test within that speaker leads."""
        pair = ([self.counts], [before.counts])
        within = family({"after": pair}, UNITS[self.metric])["after"]["within"]
        comparison = within | {"within": within}
        return {"before": before.score, "after": self.score, "comparison": comparison}


@dataclass(frozen=True)
class Scorer:
    runner: Runner
    layout: Layout
    metric: Metric

    def transcribe(
        self, networks: Networks, utterances: Sequence[Utterance], decoders: Sequence[Decoder]
    ) -> list[Transcripts]:
        found = evaluation.transcribe_all(self.runner, self.layout, networks, utterances, decoders)
        return [Transcripts(items, resampling_secret(utterances), self.metric) for items in found]
