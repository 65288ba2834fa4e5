"""Membership-weighted training (Eq. 5): the one trainer, for every method and the warm-up."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.features.extraction import speech_span
from fcpfl_app.speech import augmentation, hardware, int8
from fcpfl_app.speech.batch_splitter import BatchSplitter
from fcpfl_app.speech.batches import by_length, training_seconds
from fcpfl_app.speech.prefetch import read_ahead
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import Augmentation, TrainingSpec

_RISE = 0.1  # the share of steps over which the learning rate rises, before it falls to zero
_MAX_NORM = 1.0
_STEPS_UNCHECKED = 16  # reading a number makes the host wait for a GPU
_generator = threading.Lock()  # torch's is the whole process's


@dataclass(frozen=True)
class Example:
    states: Callable[[], Floats]  # read when needed, so that memory does not grow with the data
    seconds: float
    target: Sequence[int]
    weight: float
    mix: Sequence[float] = ()  # its share in each cluster adapter
    # The states of a new variation of it, by those kinds of augmentation.
    varied: Callable[[Sequence[Augmentation], np.random.Generator], Floats] | None = None

    def drawn(self, kinds: Sequence[Augmentation], seed: Sequence[int]) -> Floats:
        if not (kinds and self.varied):
            return self.states()
        return self.varied(kinds, np.random.default_rng(seed))


def examples_of(
    runner: Runner,
    utterances: Sequence[Utterance],
    weights: Iterable[float],
    trim: bool,
    mix: Floats | None = None,
) -> list[Example]:
    """The utterances whose weight is above zero. `trim` drops the silence at their ends."""
    backbone = runner.recogniser.backbone

    def example(utterance: Utterance, weight: float, shares: Floats) -> Example:
        clip = utterance.clip
        text = backbone.alphabet.normalise(utterance.row.text)
        target = backbone.target(text, clip.samples)
        speech = speech_span(runner.cache, clip) if trim else None
        kept, seconds = backbone.trim(clip.samples, target, speech)

        def states() -> Floats:
            return runner.frozen_states(clip)[kept]

        def varied(kinds: Sequence[Augmentation], random: np.random.Generator) -> Floats:
            found = rerecorded(kinds, random) if {"speed", "noise"} & set(kinds) else states()
            return augmentation.masked(found, random) if "masks" in kinds else found

        def rerecorded(kinds: Sequence[Augmentation], random: np.random.Generator) -> Floats:
            speed = random.choice(augmentation.SPEEDS) if "speed" in kinds else 1.0
            wave = augmentation.at_speed(clip.read(), speed)
            if not backbone.fits(text, len(wave)) or backbone.target(text, len(wave)) != target:
                wave, speed = clip.read(), 1.0  # the text would no longer fit
            if "noise" in kinds:
                wave = augmentation.with_noise(wave, random)
            span = speech and (speech[0] / speed, speech[1] / speed)
            return runner.recogniser.frozen_states(wave)[backbone.trim(len(wave), target, span)[0]]

        return Example(states, seconds, target, weight, shares.tolist(), varied)

    rows = np.empty((len(utterances), 0)) if mix is None else mix
    return [
        example(u, float(w), m) for u, w, m in zip(utterances, weights, rows, strict=True) if w > 0
    ]


def lengthened(recipe: TrainingSpec, examples: Sequence[Example], steps: int) -> TrainingSpec:
    """With enough epochs for so many steps."""
    batches = by_length([example.seconds for example in examples], recipe.batch_seconds)
    epochs = math.ceil(steps / len(batches)) if batches else 0
    return recipe.model_copy(update={"epochs": max(recipe.epochs, epochs)})


@dataclass(frozen=True)
class Trained:
    weights: Weights
    loss: float  # Eq. 5, summed over the last epoch


def weighted_loss(losses: Tensor, batch: Sequence[Example]) -> Tensor:
    """Eq. 5: the sum of weight x loss. Dividing by the summed weights would cancel them."""
    return losses @ hardware.on_device(torch.tensor([e.weight for e in batch]), losses.device)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as if nothing had been drawn."""
    on_gpu = device.type == "cuda"
    with _generator, torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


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
    random = np.random.default_rng(seed)
    seconds = [example.seconds for example in examples]
    device = recogniser.device
    card_gb = hardware.card_gigabytes(device) * recipe.fills_gpu
    budget = training_seconds(recipe.batch_seconds, sum(seconds), card_gb)
    epochs = [by_length(seconds, budget, random) for _ in range(recipe.epochs)]
    steps = sum(map(len, epochs))
    parameters = list(recogniser.trainable.values())
    anchors = [value.detach().clone() for value in parameters] if recipe.proximal else []
    optimiser = torch.optim.Adam(parameters, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step, steps))
    splitter, losses, norms, heard = BatchSplitter(), list[Tensor](), list[Tensor](), 0.0

    def read(epoch: int, indices: Sequence[int]) -> list[Floats]:
        """Each has a seed of its own, since a batch is read again if memory runs out."""
        return [examples[i].drawn(recipe.augmentation, (seed, epoch, i)) for i in indices]

    recogniser.set_dropout(recipe.dropout)
    with _seeded(seed, device), ExitStack() as afterwards:
        afterwards.enter_context(hardware.exact_fp32(device))
        afterwards.callback(recogniser.set_dropout, 0.0)
        afterwards.callback(optimiser.zero_grad)
        for number, epoch in enumerate(epochs):
            losses.clear()
            batches = [[examples[index] for index in indices] for indices in epoch]
            ready = read_ahead(partial(read, number), epoch, device)
            for batch, states in zip(batches, ready, strict=True):
                work = partial(_gradient, recogniser, recipe, batch, states)
                losses += splitter.attempt(list(map(len, states)), work)
                if recipe.proximal:
                    proximal_term(parameters, anchors, recipe.proximal).backward()
                norms.append(clip(parameters, batch))
                if len(norms) == _STEPS_UNCHECKED:
                    _check(norms)
                optimiser.step()
                schedule.step()
                heard += sum(example.seconds for example in batch)
                on_step(heard / (recipe.epochs * sum(seconds)))
    _check(norms)
    return Trained(recogniser.weights(), sum(torch.stack(losses).tolist()) if losses else 0.0)


def _check(norms: list[Tensor]) -> None:
    if norms and not torch.stack(norms).isfinite().all():
        raise RunError("Training diverged. Lower learning-rate.")
    norms.clear()


def _gradient(
    recogniser: Recogniser,
    recipe: TrainingSpec,
    batch: Sequence[Example],
    states: Sequence[Floats],
    parts: Sequence[slice],
) -> list[Tensor]:
    """Each part's loss. The batch's is their sum, and its gradient is left on the parameters."""
    for parameter in recogniser.trainable.values():
        parameter.grad = None
    device, precision, found = recogniser.device, recipe.precision, []
    if precision == "int8" and not int8.suits(recogniser.backbone, recogniser.spec.tuning):
        precision = "auto"
    bf16 = hardware.trains_in_bf16(precision, device)
    for part in parts:
        targets, mix = [e.target for e in batch[part]], np.array([e.mix for e in batch[part]])
        rounded = int8.products(hardware.uses_int8(precision, device))
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16), rounded:
            losses = recogniser.losses(states[part], targets, mix, recipe.layer_drop)
        loss = weighted_loss(losses, batch[part])
        if loss.requires_grad:  # layer drop can skip every layer that trains
            loss.backward()
        found.append(loss.detach())
    return found


def proximal_term(parameters: Sequence[Tensor], anchors: Sequence[Tensor], mu: float) -> Tensor:
    """FedProx: mu/2 times the squared distance to the round's model."""
    distances = [(now - then).square().sum() for now, then in zip(parameters, anchors, strict=True)]
    return mu / 2 * torch.stack(distances).sum()


def clip(parameters: Sequence[Tensor], batch: Sequence[Example]) -> Tensor:
    """The norm before. The limit scales with the batch's weight, or it would cancel the weights."""
    limit = _MAX_NORM * sum(example.weight for example in batch)
    # If layer drop left no gradient, the norm is made on the host.
    norm = torch.nn.utils.clip_grad_norm_(parameters, limit)
    return norm.to(parameters[0].device)


def _rate(step: int, steps: int) -> float:
    rise = max(1, math.ceil(_RISE * steps))
    return min((step + 1) / rise, (steps - step) / max(1, steps - rise + 1))
