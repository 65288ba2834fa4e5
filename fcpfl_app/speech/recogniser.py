"""One shared backbone, split into a frozen lower part and a part whose weights are swapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.speech import adapters, hardware
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.lora import LoraLinear
from fcpfl_app.speech.spec import ModelSpec
from fcpfl_app.speech.wav2vec2.dropout import Dropout
from fcpfl_app.speech.wav2vec2.encoder import Encoder

_ADAPTED = ("q_proj", "k_proj", "v_proj", "out_proj", "intermediate_dense", "output_dense")


@dataclass(frozen=True)
class Output:
    logits: Tensor  # utterances x frames x symbols, padded
    hidden: Tensor
    lengths: list[int]


def load_network(backbone: Backbone) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, report = transformers.AutoModelForCTC.from_pretrained(
            backbone.folder, dtype=torch.float32, local_files_only=True, output_loading_info=True
        )
    except Exception as error:  # damaged weights surface as errors of many kinds
        raise InputError(
            f"The weights in {backbone.folder} cannot be loaded ({error}). Copy them again."
        ) from error
    # Never used here, and random in each process when the checkpoint lacks it.
    if hasattr(network.base_model, "masked_spec_embed"):
        network.base_model.masked_spec_embed.data.zero_()
    if missing := sorted(k for k in report["missing_keys"] if "masked_spec_embed" not in k):
        raise InputError(
            f"{backbone.folder} has no weights for {missing[0]}. "
            "Choose a backbone that has been fine-tuned for CTC recognition."
        )
    return network


class Recogniser:
    def __init__(self, backbone: Backbone, spec: ModelSpec, device: str) -> None:
        hardware.tune_memory()
        self.backbone, self.spec = backbone, spec
        self.device = hardware.pick_device(device)
        torch.backends.cudnn.allow_tf32 = False  # or a GPU's fp32 would not be a CPU's
        self._network = load_network(backbone).requires_grad_(False).eval()
        self._encoder = Encoder(self._network.base_model)
        self._trains_embedding = spec.tuning == "full" and spec.frozen_layers == 0
        self._choose_trainable()
        for name, module in list(self._network.named_modules()):
            if isinstance(module, nn.Dropout):
                self._network.set_submodule(name, Dropout())
        self._network.to(self.device).eval()
        self._adapted = [m for m in self._network.modules() if isinstance(m, LoraLinear)]
        self._hold_clusters(None)
        self.pretrained = self.weights()

    def _choose_trainable(self) -> None:
        network, spec = self._network, self.spec
        upper = self._encoder.layers[spec.frozen_layers :]
        if spec.tuning == "lora":
            for name, module in list(upper.named_modules()):
                if name.endswith(_ADAPTED):
                    upper.set_submodule(name, LoraLinear(module, spec.lora_rank))
            for name, value in upper.named_parameters():
                if "layer_norm" in name:
                    value.requires_grad_(True)
        elif self._trains_embedding:
            network.base_model.feature_projection.requires_grad_(True)
            network.base_model.encoder.requires_grad_(True)
        else:
            upper.requires_grad_(True)
        network.lm_head.requires_grad_(True)

    def _hold_clusters(self, shape: tuple[int, int] | None) -> None:
        self._clusters = shape
        for layer in self._adapted:
            layer.hold_clusters(shape)
        self.trainable: dict[str, nn.Parameter] = {
            name: value for name, value in self._network.named_parameters() if value.requires_grad
        }

    @property
    def frozen_key(self) -> str:
        """Equal for two recognisers exactly when `lower` computes the same thing."""
        stage = "conv" if self._trains_embedding else self.spec.frozen_layers
        return f"{self.backbone.digest}/{stage}"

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
        if (clusters := adapters.shape_of(weights)) != self._clusters:
            self._hold_clusters(clusters)
        shapes = {name: tuple(value.shape) for name, value in self.trainable.items()}
        if shapes != {name: value.shape for name, value in weights.items()}:
            raise InputError("These weights were trained with another backbone or tuning.")
        for name, value in self.trainable.items():
            value.copy_(torch.tensor(weights[name]))

    def set_dropout(self, rate: float) -> None:
        """Only above the frozen part, which another thread may be running."""
        upper = [*self._encoder.layers[self.spec.frozen_layers :].modules(), self._network.dropout]
        for module in self._network.modules() if self._trains_embedding else upper:
            if isinstance(module, nn.Dropout):
                module.p = rate
                module.train(rate > 0)

    @torch.no_grad()
    def lower(self, wave: Floats) -> Floats:
        """The frozen part, for one utterance."""
        if self.backbone.normalises_input:
            wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
        wave = np.pad(wave, (0, max(0, self.backbone.receptive_field - len(wave))))
        states = self._encoder.convolve(torch.tensor(wave, dtype=torch.float32, device=self.device))
        if not self._trains_embedding:
            batch = self._encoder.embed(states)[None]
            states = self._encoder.transform(batch, None, range(self.spec.frozen_layers))[0]
        return states.contiguous().cpu().numpy()

    def upper(
        self, lowered: Sequence[Floats], layer_drop: float = 0.0, gates: Floats | None = None
    ) -> Output:
        """The rest of the model, for a batch of what `lower` gave.

        `gates` holds each utterance's share in each of the loaded model's cluster adapters.
        """
        self._set_gates(gates)
        states = [torch.tensor(item, device=self.device) for item in lowered]
        if self._trains_embedding:
            states = [self._encoder.embed(item) for item in states]
        lengths = [len(item) for item in states]
        valid = None
        if min(lengths) < max(lengths):
            valid = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(self.device)
        layers = [
            index
            for index in range(self.spec.frozen_layers, self.backbone.layers)
            if not (layer_drop and torch.rand(()) < layer_drop)
        ]
        batch = self._encoder.transform(pad_sequence(states, batch_first=True), valid, layers)
        hidden = self._encoder.finish(batch)
        return Output(self._network.lm_head(self._network.dropout(hidden)), hidden, lengths)

    def _set_gates(self, gates: Floats | None) -> None:
        clusters, rank = self._clusters or (0, 0)
        if (0 if gates is None else gates.shape[1]) != clusters:
            raise InputError("These weights do not belong to this model's clusters.")
        scales = None
        if clusters and gates is not None:
            by_rank = np.hstack([np.ones((len(gates), self.spec.lora_rank)), gates.repeat(rank, 1)])
            scales = torch.tensor(by_rank, dtype=torch.float32, device=self.device)
        for layer in self._adapted:
            layer.gates = scales
