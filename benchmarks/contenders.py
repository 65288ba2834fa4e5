"""fcpfl's own training, with its time, memory, bytes and dev WER."""

import math
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.isolation import peak_bytes
from benchmarks.speech import Speech, fitted_router
from benchmarks.tables import CLUSTERS
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.privacy.release import halved
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import TrainReply
from fcpfl_app.recognition import scoring, training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.speech import adapters, hardware
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner

Figures = dict[str, Any]
_PEAK_SIDE = {"cpu": 1536, "cuda": 8192}


def peak_memory() -> Figures:
    peaks = {"memory_gb": peak_bytes(os.getpid()) / 1e9}
    if torch.cuda.is_available():
        peaks["gpu_memory_gb"] = torch.cuda.max_memory_allocated() / 1e9
    return peaks


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def has_int8() -> bool:
    return hardware.uses_int8("int8", hardware.pick_device("auto"))


def product(speech: Speech, epochs: float, precision: str = "auto", clusters: int = 0) -> Figures:
    """From an empty cache: one model, or with `clusters`, fcpfl-plus and its routing.

    `audio` leaves out the silence that is trimmed.
    """
    plan, utterances = speech.plan, speech.first(epochs)
    recogniser = speech.found.backbone.load(plan.spec.model, "auto")
    recipe = plan.recipe.model_copy(update={"epochs": math.ceil(epochs), "precision": precision})
    start, layout, clips = recogniser.initial_weights(0), Layout(), [u.clip for u in utterances]
    with tempfile.TemporaryDirectory() as folder:
        runner, began = Runner(recogniser, Cache(Path(folder), 20)), clock()
        if clusters:
            router = fitted_router(runner, utterances, "blended", clusters)
            layout = Layout(router=router, owners=("shared", "cluster"))
            start = adapters.with_clusters(start, clusters, 0)
        by_cluster = layout.training_weights(memberships(runner, layout.router, clips))
        ones, mix = layout.for_network(by_cluster, 0)
        examples = training.examples_of(runner, utterances, ones, recipe.trim_silence, mix)
        weights = training.train(recogniser, start, examples, recipe, 0).weights
        figures = {"seconds": clock() - began, **peak_memory()}
    audio = sum(example.seconds for example in examples) * recipe.epochs
    runner = Runner(recogniser, speech.found.cache)

    def wer(own: Weights) -> float:
        return speech.dev_wer(scoring.transcription_of(runner, layout, speech.dev).of_whole([own]))

    return figures | {
        "audio": audio,
        "share_of_peak": _operations(recogniser) * audio / figures["seconds"] / _peak(precision),
        "bytes": _packed([halved(weights)] * (1 if clusters else CLUSTERS)),
        "wer": wer(weights),
        **({"halved_wer": wer(halved(weights))} if clusters else {}),
    }


def _operations(recogniser: Recogniser) -> float:
    """For a second of speech, forward and back, in the layers' products with frozen weights."""
    weights = sum(
        value.numel()
        for name, value in recogniser.network.encoder.layers.named_parameters()
        if value.dim() == 2 and name.endswith(".weight") and "relative_k_proj" not in name
    )
    return 4 * weights / recogniser.backbone.frame_seconds  # type: ignore[attr-defined, no-any-return]


def _peak(precision: str) -> float:
    """The operations a second of the best of several large products, in training's precision."""
    device = hardware.pick_device("auto")
    side, rounds = _PEAK_SIDE[device.type], hardware.uses_int8(precision, device)
    dtype = torch.bfloat16 if hardware.trains_in_bf16(precision, device) else torch.float32
    square = torch.randn(side, side, device=device).to(torch.int8 if rounds else dtype)
    multiply, times = torch._int_mm if rounds else torch.mm, []
    for _ in range(10):
        began = clock()
        multiply(square, square)
        times.append(clock() - began)
    return 2 * side**3 / min(times)


def _packed(models: list[Weights]) -> int:
    parts = {Part("cluster", number): weights for number, weights in enumerate(models)}
    return wire.size(wire.pack(Envelope(TrainReply(site="a", loss=0, weight=1), parts)))
