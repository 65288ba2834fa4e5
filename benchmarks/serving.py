"""What it costs to transcribe many new files, in times real time."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers

from baselines import METHODS
from benchmarks.contenders import Figures, clock, has_int8
from benchmarks.speech import Speech, fitted_router, seconds
from benchmarks.tables import CLUSTERS
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Weights
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.specs import decoder_spec
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.recordings import Recording
from fcpfl_app.recognition import export
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.transcriber import Transcriber
from fcpfl_app.speech import adapters, hardware
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.runner import Runner

Way = Callable[[Sequence[Path]], list[str]]
_TURN, _FEW = 32, 64  # files
_BATCHES = {"cpu": 8, "cuda": 32}
# fcpfl selects its features for each study. These are its choice on the accented corpus.
_SELECTED = ("pause-count", "pause-mean", "word-rate")


def against_pipeline(speech: Speech) -> dict[str, Figures]:
    """The stock model, with greedy decoding."""
    # By length, so that no turn's batches hold much padding.
    speech = replace(speech, dev=sorted(speech.dev, key=lambda utterance: utterance.clip.seconds))
    stock = _stock(speech)
    ways = {"pipeline": _pipeline(speech), "fcpfl": _way(stock)}
    ways |= {"int8": _way(replace(stock, int8=True))} if has_int8() else {}
    return {
        way: {"speed": speed, "wer": speech.dev_wer(texts)}
        for way, (speed, texts) in _in_turns(ways, speech.dev).items()
    }


def variants(speech: Speech) -> dict[str, float]:
    stock, few = _stock(speech), speech.dev[:_FEW]
    recogniser, _ = stock.load("auto")
    runner, start = Runner(recogniser, speech.found.cache), recogniser.initial_weights(0)
    fuzzy = fitted_router(runner, few, "fuzzy", CLUSTERS, _SELECTED)
    mixed = fitted_router(runner, few, "blended", CLUSTERS)
    del recogniser, runner

    def model(layout: Layout, networks: list[Weights]) -> SavedModel:
        card = export.Card.of("fcpfl", False, stock.card.model, layout)
        return replace(stock, card=card, trained=list(map(_stirred, networks)))

    one, blend = model(Layout(), [start]), adapters.with_clusters(start, CLUSTERS, 0)
    models = {
        "one model": one,
        "beam": one.decoding(decoder_spec(resolve([], METHODS), stock.backbone)),
        "fcpfl-plus": model(Layout(router=mixed, owners=("shared", "cluster")), [blend]),
        "fcpfl": model(Layout(router=fuzzy, owners=("cluster",)), [start] * CLUSTERS),
    }
    ways = {way: _way(saved) for way, saved in models.items()}
    return {way: speed for way, (speed, _) in _in_turns(ways, few).items()}


def _in_turns(
    ways: dict[str, Way], utterances: Sequence[Utterance]
) -> dict[str, tuple[float, list[str]]]:
    """Each way's speed and texts. They take turns, so that a busy moment slows them alike."""
    spent, texts = dict.fromkeys(ways, 0.0), {way: list[str]() for way in ways}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.wav") for number in range(len(utterances))]
        for path, utterance in zip(paths, utterances, strict=True):
            soundfile.write(path, utterance.clip.read(), RATE, "FLOAT")
        for transcribe in ways.values():  # to warm up
            transcribe(paths[:2])
        for turn, first in enumerate(range(0, len(paths), _TURN)):
            for way in np.roll(list(ways), turn).tolist():
                began = clock()
                texts[way] += ways[way](paths[first : first + _TURN])
                spent[way] += clock() - began
    return {way: (seconds(utterances) / spent[way], texts[way]) for way in ways}


def _stock(speech: Speech) -> SavedModel:
    return SavedModel.stock(speech.found.backbone, speech.plan.spec.model, DecoderSpec())


def _way(model: SavedModel) -> Way:
    """As `fcpfl transcribe` does it, with the voice-activity detector and word times."""
    transcriber = Transcriber(model, vad=True)

    def transcribe(paths: Sequence[Path]) -> list[str]:
        texts = []
        for found in transcriber.of_many(Recording(str(path), path).open for path in paths):
            if isinstance(found, InputError):
                raise found
            texts.append(found.text)
        return texts

    return transcribe


def _pipeline(speech: Speech) -> Way:
    """In batches of like length, and in bf16 where that is native."""
    device = hardware.pick_device("auto")
    pipeline = transformers.pipeline(
        "automatic-speech-recognition",
        str(speech.found.backbone.folder),
        device=device,
        dtype=torch.bfloat16 if hardware.trains_in_bf16("auto", device) else torch.float32,
    )

    def transcribe(paths: Sequence[Path]) -> list[str]:
        waves = [soundfile.read(path, dtype="float32")[0] for path in paths]
        order = np.argsort(list(map(len, waves)))
        found = pipeline([waves[at] for at in order], batch_size=_BATCHES[device.type])
        return [found[at]["text"] for at in np.argsort(order)]

    return transcribe


def _stirred(weights: Weights) -> Weights:
    """Adapters that are still zero would be skipped."""
    return {name: value + np.float32(1e-4) for name, value in weights.items()}
