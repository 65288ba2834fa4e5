"""Membership-weighted CTC training (Eq. 5): the one trainer, for every method and the warm-up."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.features.listener import Listener
from fcpfl_app.speech import hardware
from fcpfl_app.speech.alphabet import frames_needed
from fcpfl_app.speech.batch_splitter import BatchSplitter
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.prefetch import read_ahead
from fcpfl_app.speech.recogniser import Output, Recogniser
from fcpfl_app.speech.spec import TrainingSpec

_RISE = 0.1  # the share of steps over which the learning rate rises, before it falls to zero
_MAX_NORM = 1.0
_MARGIN = 0.15  # seconds of silence that trimming leaves
_FASTEST_SPEECH = 20  # symbols a second


@dataclass(frozen=True)
class Example:
    lowered: Callable[[], Floats]  # read when needed, so that memory does not grow with the data
    seconds: float
    target: Sequence[int]
    weight: float
    gates: Sequence[float] = ()  # its share in each cluster adapter


def examples_of(
    listener: Listener,
    utterances: Sequence[Utterance],
    weights: Iterable[float],
    trim: bool,
    gates: Floats | None = None,
) -> list[Example]:
    """The utterances whose weight is above zero. `trim` drops the silence at their ends."""
    backbone = listener.recogniser.backbone
    step = backbone.frame_seconds

    def example(utterance: Utterance, weight: float, shares: Floats) -> Example:
        clip = utterance.clip
        first, end = 0, backbone.frames(clip.samples)
        target = backbone.alphabet.encode(backbone.alphabet.normalise(utterance.row.text))
        if frames_needed(target) < end:  # or the model unlearns the break after a sentence
            target += backbone.alphabet.encode(" ")
        if trim:
            starts, ends = listener.speech_span(clip)
            kept = range(end)[max(0, int((starts - _MARGIN) / step)) : int((ends + _MARGIN) / step)]
            # Too little left for the text means that a loud noise was taken for the speech.
            if len(kept) >= max(frames_needed(target), len(target) / _FASTEST_SPEECH / step):
                first, end = kept.start, kept.stop
        return Example(
            lambda: listener.lowered(clip)[first:end],
            (end - first) * step,
            target,
            weight,
            shares.tolist(),
        )

    rows = np.empty((len(utterances), 0)) if gates is None else gates
    return [
        example(u, float(w), g) for u, w, g in zip(utterances, weights, rows, strict=True) if w > 0
    ]


@dataclass(frozen=True)
class Trained:
    weights: Weights
    loss: float  # Eq. 5, summed over the last epoch


def weighted_loss(output: Output, batch: Sequence[Example], blank: int) -> Tensor:
    """The sum of weight x CTC loss. Dividing by the summed weights would cancel them."""
    # On the CPU, because CUDA's CTC gradient is not reproducible.
    losses = functional.ctc_loss(
        output.logits.float().log_softmax(-1).transpose(0, 1).cpu(),
        torch.tensor([symbol for example in batch for symbol in example.target], dtype=torch.long),
        torch.tensor(output.lengths),
        torch.tensor([len(example.target) for example in batch]),
        blank=blank,
        reduction="none",
    )
    return losses @ torch.tensor([example.weight for example in batch])


def train(
    recogniser: Recogniser,
    start: Weights,
    examples: Sequence[Example],
    recipe: TrainingSpec,
    seed: int,
    on_step: Callable[[float], None] = lambda share: None,
) -> Trained:
    """Train from `start`. `on_step` hears what share of the audio has been trained on."""
    recogniser.load(start)
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    seconds = [example.seconds for example in examples]
    epochs = [by_length(seconds, recipe.batch_seconds, random) for _ in range(recipe.epochs)]
    steps = sum(map(len, epochs))
    parameters = list(recogniser.trainable.values())
    anchors = [value.detach().clone() for value in parameters] if recipe.proximal else []
    optimiser = torch.optim.Adam(parameters, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step, steps))
    splitter, total, heard = BatchSplitter(), 0.0, 0.0
    recogniser.set_dropout(recipe.dropout)
    try:
        for epoch in epochs:
            total = 0.0
            batches = [[examples[index] for index in indices] for indices in epoch]
            ready = read_ahead(lambda batch: [example.lowered() for example in batch], batches)
            for batch, lowered in zip(batches, ready, strict=True):
                work = partial(_gradient, recogniser, recipe, batch, lowered)
                total += splitter.attempt([len(states) for states in lowered], work)
                if recipe.proximal:
                    proximal_term(parameters, anchors, recipe.proximal).backward()
                clip(parameters, batch)
                optimiser.step()
                schedule.step()
                heard += sum(example.seconds for example in batch)
                on_step(heard / (recipe.epochs * sum(seconds)))
    finally:
        optimiser.zero_grad()
        recogniser.set_dropout(0.0)
    return Trained(recogniser.weights(), total)


def _gradient(
    recogniser: Recogniser,
    recipe: TrainingSpec,
    batch: Sequence[Example],
    lowered: Sequence[Floats],
    parts: Sequence[slice],
) -> float:
    """The batch's loss, whose gradient is left on the parameters. It is a sum, so parts add up."""
    for parameter in recogniser.trainable.values():
        parameter.grad = None
    bf16, total = hardware.trains_in_bf16(recipe.precision, recogniser.device), 0.0
    for part in parts:
        gates = np.array([example.gates for example in batch[part]])
        with torch.autocast(recogniser.device.type, torch.bfloat16, enabled=bf16):
            output = recogniser.upper(lowered[part], recipe.layer_drop, gates)
        loss = weighted_loss(output, batch[part], recogniser.backbone.alphabet.blank)
        loss.backward()
        total += loss.item()
    return total


def proximal_term(parameters: Sequence[Tensor], anchors: Sequence[Tensor], mu: float) -> Tensor:
    """FedProx: mu/2 times the squared distance to the round's model."""
    distances = [(now - then).square().sum() for now, then in zip(parameters, anchors, strict=True)]
    return mu / 2 * torch.stack(distances).sum()


def clip(parameters: Sequence[Tensor], batch: Sequence[Example]) -> None:
    """The limit scales with the batch's weight: a fixed one would cancel the weights too."""
    limit = _MAX_NORM * sum(example.weight for example in batch)
    if not torch.nn.utils.clip_grad_norm_(parameters, limit).isfinite():
        raise RunError("Training diverged. Lower learning-rate.")


def _rate(step: int, steps: int) -> float:
    rise = max(1, math.ceil(_RISE * steps))
    return min((step + 1) / rise, (steps - step) / max(1, steps - rise + 1))
