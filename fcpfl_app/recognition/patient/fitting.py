"""Training on some of one patient's utterances, for as long as it helps on others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.results.recognition import Stopped
from fcpfl_app.recognition import held_out_loss, local_rounds, training
from fcpfl_app.recognition.local_rounds import Networks, Rounds, Say
from fcpfl_app.recognition.patient.scorer import Scorer
from fcpfl_app.recognition.patient.stopping import Standing, choose
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.spec import AdaptationSpec

# In a round. One pass over a few utterances has so few that the learning rate hardly rises.
FEWEST_STEPS = 20
Entry = dict[str, Any]  # of the results' history


@dataclass(frozen=True)
class Fit:
    networks: Networks
    round: int  # 0 is the model that it began with
    loss: float
    stopped: Stopped
    history: list[Entry]
    spec: AdaptationSpec  # with the epochs that a round had


@dataclass(frozen=True)
class Fitter:
    scorer: Scorer
    decoder: Decoder
    start: Networks
    dev: Sequence[Utterance]
    spec: AdaptationSpec

    def fit(self, train: Sequence[Utterance], rounds: Rounds, say: Say) -> Fit:
        """With a fixed number of rounds, the choice is between the last and the start."""
        runner, layout, spec = self.scorer.runner, self.scorer.layout, self._lengthened(train)
        weights = local_rounds.routed(runner, layout, train)
        trained = local_rounds.each_round(runner, layout, self.start, train, weights, spec, say)
        standings, history = {}, []

        def note(number: int, measured: tuple[Standing, Entry]) -> Standing:
            standings[number], entry = measured
            history.append({"round": number, **entry})
            say(self._line(number, entry))
            return standings[number]

        def scored() -> Iterator[tuple[Networks, Standing]]:
            for number, networks in enumerate(islice(trained, rounds.most), 1):
                if rounds.patience or number == rounds.most:
                    yield networks, note(number, self._measure(networks))

        choice = choose((self.start, note(0, self._at_start)), scored(), rounds.patience or 1)
        best = history[choice.round]["round"]
        stopped = choice.stopped if rounds.patience else "fixed"
        return Fit(choice.model, best, standings[best].loss, stopped, history, spec)

    @cached_property
    def _at_start(self) -> tuple[Standing, Entry]:
        return self._measure(self.start)

    def _measure(self, networks: Networks) -> tuple[Standing, Entry]:
        scorer, seconds = self.scorer, self.spec.training.batch_seconds
        (found,) = scorer.transcribe(networks, self.dev, [self.decoder])
        loss = held_out_loss.mean_loss(scorer.runner, scorer.layout, networks, self.dev, seconds)
        entry = {"dev_wer": found.score["wer"], "dev_cer": found.score["cer"], "dev_loss": loss}
        return Standing(found.errors, math.inf if loss is None else loss), entry

    def _line(self, number: int, entry: Entry) -> str:
        metric, when = self.scorer.metric, f"Round {number}" if number else "Before adapting"
        loss = "" if entry["dev_loss"] is None else f", loss {entry['dev_loss']:.3f}"
        return f"{when}: held-back {metric.upper()} {entry[f'dev_{metric}']:.3f}{loss}"

    def _lengthened(self, train: Sequence[Utterance]) -> AdaptationSpec:
        recipe, runner = self.spec.training, self.scorer.runner
        examples = training.examples_of(runner, train, np.ones(len(train)), recipe.trim_silence)
        steps = len(by_length([example.seconds for example in examples], recipe.batch_seconds))
        epochs = max(recipe.epochs, math.ceil(FEWEST_STEPS / steps))
        longer = recipe.model_copy(update={"epochs": epochs})
        return self.spec.model_copy(update={"training": longer})
