"""Writing one network for use without fcpfl, and scoring the files that were written."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import tally
from fcpfl_app.metrics.intervals import UNITS, describe
from fcpfl_app.recognition import evaluation, scoring
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.recognition.selection import Selection
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import GREEDY
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.standalone import merging, onnx_graph, onnx_runner


class Exporter:
    """One copy of the backbone is in memory at a time."""

    def __init__(
        self,
        selection: Selection,
        device: str,
        cache: Cache,
        step: evaluation.Step,
        say: Callable[[str], None],
    ) -> None:
        self._selection, self._model, self._step = selection, selection.model, step
        self._device, self._cache = device, cache
        self._test: list[Utterance] = []
        if selection.rows:
            step("Reading the recordings", None)
            checked = evaluation.test_rows(self._model, selection.rows, cache, say)
            self._test = sorted(checked.usable, key=lambda utterance: utterance.clip.seconds)
            if checked.excluded:
                say(f"{len(checked.excluded)} rows cannot be scored. `fcpfl evaluate` lists them.")
        self.mix = selection.mix(self._memberships)
        if self._test:
            runner, networks = self._loaded
            decoders = [self._model.decoder(held_out=[u.row.text for u in self._test])]
            decoders += [GREEDY] * (self._model.card.decoder.kind != "greedy")
            found = evaluation.transcribe_all(
                runner,
                self._model.card.layout,
                networks,
                self._test,
                decoders,
                lambda share: step("Scoring the model in fcpfl", share),
            )
            self._decoded, self._greedy = found[0], found[-1]
            del self._loaded

    @cached_property
    def _loaded(self) -> tuple[Runner, list[Weights]]:
        recogniser, networks = self._model.load(self._device)
        return Runner(recogniser, self._cache), networks

    def _memberships(self, rows: Sequence[Row]) -> Floats:
        self._step("Finding the mix of clusters", None)
        as_test = [replace(row, split="test") for row in rows]  # they need not be fit to train on
        usable = usable_rows(as_test, self._cache, self._model.backbone).or_refuse().usable
        router = self._model.card.layout.router
        return memberships(self._loaded[0], router, [utterance.clip for utterance in usable])

    def write(self, folder: Path, onnx: bool, int8: bool) -> None:
        self._step("Writing the model", None)
        backbone = self._model.backbone
        network = merging.merged(backbone, self._selection.networks(self.mix))
        if onnx:
            assert isinstance(backbone, CtcBackbone), "any other has been refused"
            onnx_graph.save(backbone, network, folder, int8)
        else:
            merging.save(backbone, network, folder)

    def score(self, folder: Path, onnx: bool) -> dict[str, Any] | None:
        """The fields of `ExportScores`, by the library that will run the export."""
        if not self._test:
            return None
        backbone, rows, texts = self._model.backbone, self._selection.rows, []
        hear = onnx_runner.Recogniser(folder) if onnx else merging.pipeline(backbone, folder)
        for done, utterance in enumerate(self._test):
            self._step("Scoring the export", done / len(self._test))
            texts.append(backbone.alphabet.normalise(hear(utterance.clip.read())))
        scored = scoring.beside_references(self._test, texts, backbone)
        secret = resampling_secret(self._test)
        own, greedy, decoded = ([tally(s, secret)] for s in (scored, self._greedy, self._decoded))
        return {
            **self._model.describe(),
            "rows_of": self._selection.whose_rows,
            "export": describe(own),
            "greedy": describe(greedy),
            "decoded": describe(decoded),
            "comparison": family({"": (own, greedy)}, UNITS[self._model.lead_metric])[""],
            "same_transcripts": sum(a == b for a, b in zip(scored, self._greedy, strict=True)),
            "lead_question": evaluation.question_of(rows, scored),
            "marked_test": any(row.split == "test" for row in rows),
            "synthetic": any(utterance.row.synthetic for utterance in self._test),
        }
