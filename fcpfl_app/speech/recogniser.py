"""The half of a recogniser family that computes: one backbone, over which weights are swapped.

A model runs in two stages. The frozen one is computed once for each utterance, and cached.
A `mix` holds each utterance's share in each of the weights' cluster adapters.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.speech import adapters, hardware, int8, lora
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoding import Decoder, Hypothesis
from fcpfl_app.speech.loading import load_network
from fcpfl_app.speech.spec import ModelSpec


@dataclass(frozen=True)
class Recognised:
    hypothesis: Hypothesis
    embedding: Floats  # the encoder's last hidden state, averaged over `frames`
    frames: int
    confidences: Floats  # the probability of each symbol or token that greedy decoding writes
    posteriors: Floats | None = None  # only from a CTC family


def check_shapes(weights: Weights, like: Mapping[str, Tensor | Floats]) -> None:
    shapes = {name: tuple(value.shape) for name, value in like.items()}
    if shapes != {name: value.shape for name, value in weights.items()}:
        raise InputError("These weights were trained with another backbone or tuning.")


class Recogniser(ABC):
    """`recognise` is safe in threads. Training needs a recogniser to itself."""

    def __init__(self, backbone: Backbone, spec: ModelSpec, device: str) -> None:
        self.backbone = backbone.speaking(spec.language) if spec.language else backbone
        self.spec = spec
        self.device = hardware.pick_device(device)
        self.network = load_network(backbone).requires_grad_(False)
        self._prepare()
        self.network.to(self.device).eval()
        self._adapted = [m for m in self.network.modules() if isinstance(m, lora.LoraLinear)]
        self.hears_in_int8 = False
        self._lock = threading.Lock()
        self._loaded: Weights | None = None
        self._hold_clusters(None)
        self.pretrained = self.weights()

    @abstractmethod
    def _prepare(self) -> None:
        """Add the adapters to `network`, and let what `spec` trains require gradients."""

    @abstractmethod
    def frozen_states(self, wave: Floats) -> Floats:
        """The frozen stage, for one utterance of 16 kHz samples. Time is the first axis."""

    @abstractmethod
    def _losses(
        self, states: Sequence[Floats], targets: Sequence[Sequence[int]], layer_drop: float
    ) -> Tensor: ...

    @abstractmethod
    def _recognise(self, states: Sequence[Floats], decoder: Decoder) -> list[Recognised]: ...

    @property
    def frozen_key(self) -> str:
        """Equal for two recognisers only when `frozen_states` computes the same thing."""
        return f"{self.backbone.digest}/{self.spec.frozen_layers}"

    def _trained_modules(self) -> Iterable[nn.Module]:
        """Those above the frozen stage, which another thread may be running."""
        return self.network.modules()  # type: ignore[no-any-return]

    def losses(
        self,
        states: Sequence[Floats],
        targets: Sequence[Sequence[int]],
        mix: Floats | None = None,
        layer_drop: float = 0.0,
    ) -> Tensor:
        """One loss for each utterance, summed over its tokens, under the loaded weights."""
        with self._mixing(mix):
            return self._losses(states, targets, layer_drop)

    def recognise(
        self, weights: Weights, states: Sequence[Floats], mix: Floats | None, decoder: Decoder
    ) -> list[Recognised]:
        """In fp32 unless int8 is asked for, so that a score does not depend on the hardware."""
        with self._using(weights), self._mixing(mix):
            return self._recognise(states, decoder)

    @contextmanager
    def _using(self, weights: Weights) -> Iterator[None]:
        # What the pre-trained model hears is cached as features, so that stays exact.
        rounded = int8.products(self.hears_in_int8 and weights is not self.pretrained)
        with self._lock, torch.no_grad(), hardware.exact_fp32(self.device), rounded:
            if self._loaded is not weights:
                self.load(weights)
                self._loaded = weights
            yield

    def _mixing(self, mix: Floats | None) -> AbstractContextManager[None]:
        clusters, rank = self._clusters or (0, 0)
        if (0 if mix is None else mix.shape[1]) != clusters:
            raise InputError("These weights do not belong to this model's clusters.")
        if mix is None or not clusters:
            return lora.scaled(None)
        by_rank = np.hstack([np.ones((len(mix), self.spec.lora_rank)), mix.repeat(rank, 1)])
        return lora.scaled(self._moved(torch.tensor(by_rank, dtype=torch.float32)))

    def _moved(self, values: Tensor) -> Tensor:
        return hardware.on_device(values, self.device)

    def _hold_clusters(self, shape: tuple[int, int] | None) -> None:
        self._clusters = shape
        for layer in self._adapted:
            layer.hold_clusters(shape)
        self.trainable: dict[str, nn.Parameter] = {
            name: value for name, value in self.network.named_parameters() if value.requires_grad
        }

    def initial_weights(self, seed: int) -> Weights:
        """The pre-trained model, with LoRA's random factors drawn from `seed`."""
        random = np.random.default_rng(seed)
        weights = dict(self.pretrained)
        for name, value in weights.items():
            if "lora_A" in name:
                weights[name] = adapters.draw(random, value.shape)
        return weights

    def weights(self) -> Weights:
        return {name: value.detach().cpu().numpy().copy() for name, value in self.trainable.items()}

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        self._loaded = None
        if (clusters := adapters.shape_of(weights)) != self._clusters:
            self._hold_clusters(clusters)
        check_shapes(weights, self.trainable)
        for name, value in self.trainable.items():
            value.copy_(torch.tensor(weights[name]))

    def set_dropout(self, rate: float) -> None:
        for module in self._trained_modules():
            if isinstance(module, nn.Dropout):
                module.p = rate
                module.train(rate > 0)


class TokenRecogniser(Recogniser):
    """A model that writes one token after another, and so has no posteriors for each frame."""

    @abstractmethod
    def fuse(
        self, networks: Sequence[Weights], states: Sequence[Floats], shares: Floats
    ) -> list[Hypothesis]:
        """Eq. 7 at each step: all networks go on from the token that their weighted sum prefers.

        `shares` is utterances x networks. It is safe in threads.
        """
