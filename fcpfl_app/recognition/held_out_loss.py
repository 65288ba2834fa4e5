"""The training loss, on utterances that are not trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.recognition import training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.recognition.usable import obstacle
from fcpfl_app.speech import hardware
from fcpfl_app.speech.batch_splitter import BatchSplitter
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner


def mean_loss(
    runner: Runner,
    layout: Layout,
    networks: Sequence[Weights],
    utterances: Sequence[Utterance],
    batch_seconds: float,
) -> float | None:
    """For each token, in fp32 and without dropout. Networks count by their share in an utterance.

    A text that the model cannot write has no loss, so it is None if all are such.
    """
    recogniser = runner.recogniser
    writable = [
        u
        for u in utterances
        if not obstacle(recogniser.backbone, replace(u, row=replace(u.row, split="train")))
    ]
    if not writable:
        return None
    degrees = memberships(runner, layout.router, [u.clip for u in writable])
    shares, splitter = layout.router.fusion_weights(degrees), BatchSplitter()
    total, tokens = 0.0, 0.0
    for number, weights in enumerate(networks):
        column, mix = layout.for_network(shares, number)
        examples = training.examples_of(runner, writable, column, False, mix)
        tokens += sum(example.weight * len(example.target) for example in examples)
        recogniser.load(weights)
        for indices in by_length([example.seconds for example in examples], batch_seconds):
            batch = [examples[index] for index in indices]
            states = [example.states() for example in batch]
            work = partial(_summed, recogniser, batch, states)
            total += splitter.attempt(list(map(len, states)), work)
    if not math.isfinite(total):
        raise RunError("Training diverged. Lower learning-rate.")
    return total / tokens


def _summed(
    recogniser: Recogniser,
    batch: Sequence[training.Example],
    states: Sequence[Floats],
    parts: Sequence[slice],
) -> float:
    total = 0.0
    with torch.no_grad(), hardware.exact_fp32(recogniser.device):
        for part in parts:
            targets, mix = [e.target for e in batch[part]], np.array([e.mix for e in batch[part]])
            losses = recogniser.losses(states[part], targets, mix)
            total += training.weighted_loss(losses, batch[part]).item()
    return total
