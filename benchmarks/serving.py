"""What it costs to transcribe new files and to measure their features, in times real time."""

import copy
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks import contenders
from benchmarks.speech import Speech, fitted_router, seconds
from benchmarks.tables import CLUSTERS
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.features import acoustic
from fcpfl_app.recognition import export
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.recognition.transcriber import Transcriber
from fcpfl_app.speech import adapters
from fcpfl_app.speech.runner import Runner

_FILES = 40
# fcpfl selects its features for each study. These are its choice on the accented corpus.
_SELECTED = ("pause-count", "pause-mean", "word-rate")


def features(speech: Speech) -> dict[str, float]:
    waves = [utterance.clip.read() for utterance in speech.dev]
    acoustic.measure(waves[0])
    with threadpool_limits(1):
        began = time.perf_counter()
        for wave in waves:
            acoustic.measure(wave)
        return {"speed": seconds(speech.dev) / (time.perf_counter() - began)}


def transcription(speech: Speech) -> dict[str, float]:
    """The contenders take turns on each file, so that a busy moment slows them alike."""
    utterances = speech.train[:_FILES]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ways = _ways(speech, utterances, folder)
        spent = dict.fromkeys(ways, 0.0)
        for number, utterance in enumerate([utterances[-1], *utterances]):
            soundfile.write(folder / "new.wav", utterance.clip.read(), RATE)
            for way in np.roll(list(ways), number).tolist():
                began = contenders.clock()
                ways[way](utterance)
                spent[way] += (contenders.clock() - began) * (number > 0)  # the first warms up
    return {way: seconds(utterances) / total for way, total in spent.items()}


def _ways(
    speech: Speech, utterances: list[Utterance], folder: Path
) -> dict[str, Callable[[Utterance], Any]]:
    recogniser = speech.found.backbone.load(speech.plan.spec.model, "auto")
    runner = Runner(recogniser, speech.found.cache)
    start = recogniser.initial_weights(0)
    fuzzy = fitted_router(runner, utterances, "fuzzy", CLUSTERS, _SELECTED)
    mixed = fitted_router(runner, utterances, "blended", CLUSTERS)
    blend = adapters.with_clusters(start, CLUSTERS, 0)
    exported = {
        "one model": (Layout(), [start]),
        "fcpfl": (Layout(router=fuzzy, owners=("cluster",)), [start] * CLUSTERS),
        "fcpfl-plus": (Layout(router=mixed, owners=("shared", "cluster")), [blend]),
    }
    ways: dict[str, Callable[[Utterance], Any]] = {}
    for way, (layout, models) in exported.items():
        card = export.Card.of(way, False, recogniser.spec, layout)
        export.export(folder / way, card, speech.found.backbone, map(_stirred, models))
        ways[way] = partial(_transcribe, Transcriber(folder / way), folder / "new.wav")
    whole, collate = contenders.network(speech), contenders.Collator(speech)
    adapted = contenders.with_lora(copy.deepcopy(whole), speech)
    shares = fuzzy.fusion_weights(memberships(runner, fuzzy, [u.clip for u in utterances]))
    passes = {id(u): np.count_nonzero(row) for u, row in zip(utterances, shares, strict=True)}

    def fused(model: Any, utterance: Utterance) -> None:
        """fcpfl's routing, which needs the pre-trained hypothesis, then each cluster's pass."""
        acoustic.measure(utterance.clip.read())
        for each in [whole, *[model] * passes[id(utterance)]]:
            contenders.posteriors(each, collate, utterance)

    return ways | {
        "plain": partial(fused, whole),
        "trainer": partial(fused, adapted),
        "plain, one model": partial(contenders.posteriors, whole, collate),
    }


def _transcribe(transcriber: Transcriber, path: Path, _: Utterance) -> str:
    return transcriber.transcribe(path).text


def _stirred(weights: Weights) -> Weights:
    """Adapters that are still zero would be skipped."""
    return {name: value + np.float32(1e-4) for name, value in weights.items()}
