"""The encoder of the wav2vec2 family, run in stages so that the frozen ones can be cached.

The modules and weights are transformers' own. Attention is spelled out here because WavLM's
reads `.weight` directly, which would bypass LoRA.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fcpfl_app.speech.wav2vec2.convolutions import Convolutions

_PLAIN_ATTENTION_FRAMES = 600  # beyond this, the fused kernel's lower memory matters more


class Encoder:
    def __init__(self, base_model: Any) -> None:
        self._model = base_model
        self.convolve = Convolutions(base_model.feature_extractor)
        self.layers = base_model.encoder.layers
        config = base_model.config
        # data2vec has one layer order, whatever its config says.
        self._norm_first = config.model_type != "data2vec-audio" and config.do_stable_layer_norm

    def embed(self, convolved: Tensor) -> Tensor:
        """Projection and position for one unpadded utterance: data2vec's would see padding."""
        projected = self._model.feature_projection(convolved[None])
        states: Tensor = projected[0] if isinstance(projected, tuple) else projected
        encoder = self._model.encoder
        states = states + encoder.pos_conv_embed(states)
        if not self._norm_first:
            states = encoder.layer_norm(states)
        return encoder.dropout(states)[0]  # type: ignore[no-any-return]

    def transform(self, states: Tensor, valid: Tensor | None, layers: Iterable[int]) -> Tensor:
        """Run `layers` on a batch in which `valid` marks the frames that are not padding."""
        padding = None
        if valid is not None:
            padding = torch.where(valid, 0.0, -torch.inf)[:, None, None, :]
        first = self.layers[0].attention
        length = states.shape[1]
        position = first.compute_bias(length, length) if hasattr(first, "compute_bias") else None
        for index in layers:
            layer = self.layers[index]
            source = layer.layer_norm(states) if self._norm_first else states
            states = states + layer.dropout(_attend(layer.attention, source, padding, position))
            if self._norm_first:
                states = states + layer.feed_forward(layer.final_layer_norm(states))
            else:
                states = layer.layer_norm(states)
                states = layer.final_layer_norm(states + layer.feed_forward(states))
        return states

    def finish(self, states: Tensor) -> Tensor:
        return self._model.encoder.layer_norm(states) if self._norm_first else states


def _attend(
    attention: Any, states: Tensor, padding: Tensor | None, position: Tensor | None
) -> Tensor:
    def heads(tensor: Tensor) -> Tensor:
        return tensor.view(*tensor.shape[:-1], attention.num_heads, -1).transpose(1, 2)

    query, key, value = (
        heads(project(states)) for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    bias = padding
    if position is not None:  # WavLM gates its relative position bias by content
        gates = attention.gru_rel_pos_linear(heads(states)).unflatten(-1, (2, 4)).sum(-1).sigmoid()
        gate = gates[..., :1] * (gates[..., 1:] * attention.gru_rel_pos_const - 1) + 2
        bias = gate * position if padding is None else gate * position + padding
    if states.is_cpu and torch.is_grad_enabled() and states.shape[1] <= _PLAIN_ATTENTION_FRAMES:
        scores = (query * attention.scaling) @ key.transpose(-1, -2)
        mixed = (scores if bias is None else scores + bias).softmax(-1) @ value
    else:
        mask = None if bias is None else bias.to(query.dtype)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))  # type: ignore[no-any-return]
