"""A wav2vec2 model, run through kernels that are tuned for a CPU."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from fcpfl_app.base.values import Floats
from fcpfl_app.speech import lora
from fcpfl_app.speech.cpu_kernels import Frozen
from fcpfl_app.speech.ctc import CtcRecogniser, Output
from fcpfl_app.speech.dropout import Dropout
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone
from fcpfl_app.speech.wav2vec2.encoder import Encoder

_ADAPTED = ("q_proj", "k_proj", "v_proj", "out_proj", "intermediate_dense", "output_dense")


class Wav2Vec2Recogniser(CtcRecogniser):
    backbone: Wav2Vec2Backbone

    def _prepare(self) -> None:
        network, spec = self.network, self.spec
        self._encoder = Encoder(network.base_model)
        self._trains_embedding = spec.tuning == "full" and spec.frozen_layers == 0
        upper = self._encoder.layers[spec.frozen_layers :]
        if spec.tuning == "lora":
            lora.add_adapters(upper, _ADAPTED, spec.lora_rank, Frozen)
            for name, value in upper.named_parameters():
                if "layer_norm" in name:
                    value.requires_grad_(True)
        elif self._trains_embedding:
            network.base_model.feature_projection.requires_grad_(True)
            network.base_model.encoder.requires_grad_(True)
        else:
            upper.requires_grad_(True)
        network.lm_head.requires_grad_(True)
        for name, module in list(network.named_modules()):
            if isinstance(module, nn.Dropout):
                network.set_submodule(name, Dropout())

    @property
    def frozen_key(self) -> str:
        return f"{self.backbone.digest}/conv" if self._trains_embedding else super().frozen_key

    def _trained_modules(self) -> Iterable[nn.Module]:
        if self._trains_embedding:
            return super()._trained_modules()
        return [*self._encoder.layers[self.spec.frozen_layers :].modules(), self.network.dropout]

    @torch.no_grad()
    def frozen_states(self, wave: Floats) -> Floats:
        if self.backbone.normalises_input:
            wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
        wave = np.pad(wave, (0, max(0, self.backbone.receptive_field - len(wave))))
        states = self._encoder.convolve(torch.tensor(wave, dtype=torch.float32, device=self.device))
        if not self._trains_embedding:
            batch = self._encoder.embed(states)[None]
            states = self._encoder.transform(batch, None, range(self.spec.frozen_layers))[0]
        return states.contiguous().cpu().numpy()

    def _forward(self, states: Sequence[Floats], layer_drop: float) -> Output:
        tensors = [self._moved(torch.tensor(item)) for item in states]
        if self._trains_embedding:
            tensors = [self._encoder.embed(item) for item in tensors]
        lengths = [len(item) for item in tensors]
        valid = None
        if min(lengths) < max(lengths):
            valid = self._moved(torch.arange(max(lengths)) < torch.tensor(lengths)[:, None])
        layers = [
            index
            for index in range(self.spec.frozen_layers, self.backbone.layers)
            if not (layer_drop and torch.rand(()) < layer_drop)
        ]
        batch = self._encoder.transform(pad_sequence(tensors, batch_first=True), valid, layers)
        hidden = self._encoder.finish(batch)
        return Output(self.network.lm_head(self.network.dropout(hidden)), hidden, lengths)
