"""A Parakeet CTC model, on transformers' modules.

Its frozen stage is the log-mel spectrogram alone, so that SpecAugment can mask it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import ParakeetFeatureExtractor

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech import lora
from fcpfl_app.speech.ctc import CtcRecogniser, Output
from fcpfl_app.speech.dropout import Dropout
from fcpfl_app.speech.parakeet import conformer
from fcpfl_app.speech.parakeet.backbone import ParakeetBackbone
from fcpfl_app.speech.parakeet.layers import FrozenLinear, SharedPositions, product

_USUAL_FRAMES = 256  # 20 seconds


class ParakeetRecogniser(CtcRecogniser):
    backbone: ParakeetBackbone
    # Not relative_k_proj, which a batch shares, so that it cannot follow each utterance's mix.
    adapted: tuple[str, ...] = ("q_proj", ".k_proj", "v_proj", "o_proj", "linear1", "linear2")

    def _prepare(self) -> None:
        self._extractor: Any = ParakeetFeatureExtractor.from_dict(dict(self.backbone.extractor))
        layers, spec = self.network.encoder.layers, self.spec
        upper = layers[spec.frozen_layers :]
        if spec.tuning == "lora":
            lora.add_adapters(upper, self.adapted, spec.lora_rank, product)
        else:
            upper.requires_grad_(True)
            self.network.ctc_head.requires_grad_(True)
        for name, module in list(layers.named_modules()):
            is_linear = isinstance(module, nn.Linear) or ".pointwise_conv" in name
            if is_linear and not module.weight.requires_grad:
                layers.set_submodule(name, FrozenLinear(module))
        subsampling = self.network.encoder.subsampling
        if self.device.type == "cpu":
            subsampling.to(memory_format=torch.channels_last)
        for module in subsampling.layers:  # its states are the largest, and it never trains
            if isinstance(module, nn.ReLU):
                module.inplace = True
        usual = self.network.encoder.encode_positions(torch.empty(1, _USUAL_FRAMES, 1))
        for attention in (layer.self_attn for layer in layers):
            attention.relative_k_proj = SharedPositions(attention.relative_k_proj, usual)
        for layer in upper:  # in place of the blocks' own dropout, which is slower and stays off
            for block in (layer.feed_forward1, layer.feed_forward2):
                block.activation = nn.Sequential(block.activation, Dropout())

    @property
    def frozen_key(self) -> str:
        return f"{self.backbone.digest}/spectrogram"

    def set_dropout(self, rate: float) -> None:
        """BatchNorm keeps its statistics, which a few patients' speech would only spoil."""
        super().set_dropout(rate)
        for layer in self.network.encoder.layers[self.spec.frozen_layers :]:
            layer.self_attn.attention_dropout, layer.self_attn.training = rate, rate > 0

    def frozen_states(self, wave: Floats) -> Floats:
        wave = np.pad(wave, (0, max(0, self.backbone.fewest_samples - len(wave))))
        found = self._extractor(wave.astype(np.float32), sampling_rate=RATE, return_tensors="pt")
        states: Floats = found["input_features"][found["attention_mask"]].numpy()
        return states

    def _forward(self, states: Sequence[Floats], layer_drop: float) -> Output:
        encoder, steps = self.network.encoder, [len(item) for item in states]
        batch = pad_sequence([torch.tensor(item) for item in states], batch_first=True)
        valid = torch.arange(max(steps)) < torch.tensor(steps)[:, None]
        lengths = [self.backbone.frames_of(count) for count in steps]
        frames = conformer.Frames(lengths, self.device)
        padded = encoder.subsampling(self._moved(batch), self._moved(valid)) * encoder.input_scale
        rows, positions = frames.rows(padded), encoder.encode_positions(padded[:1])
        with lora.repeated(frames.utterances):
            for layer in encoder.layers:
                if not layer_drop or torch.rand([]) >= layer_drop:
                    rows = conformer.block(layer, rows, frames, positions)
        hidden, head = frames.padded(rows), self.network.ctc_head
        logits = nn.functional.linear(hidden, head.weight.flatten(1), head.bias)
        return Output(logits, hidden, lengths)
