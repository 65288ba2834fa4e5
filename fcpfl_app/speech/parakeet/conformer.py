"""The Conformer's blocks (Gulati et al., 2020), over transformers' modules but without padding.

Nearly all the work is done on each frame by itself, so a batch is held as one row for each real
frame. It is padded only where frames meet, in attention and in the depthwise convolution. The tests
hold the results to transformers' own forward pass.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fcpfl_app.speech.hardware import on_device


class Frames:
    """Where a batch's rows lie among its padded frames."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        steps = torch.arange(max(lengths))
        real = steps < torch.tensor(lengths)[:, None]
        self._shape, self._is_full = real.shape, min(lengths) == max(lengths)
        # These are found on the host, because a GPU's `nonzero` would make it wait.
        self._places = on_device(real.flatten().nonzero()[:, 0], device)
        self.utterances = self._places // len(steps)
        self.is_padding = on_device(~real[:, None, None], device)

    def rows(self, padded: Tensor) -> Tensor:
        flat = padded.reshape(self._shape.numel(), 1, -1)
        return flat if self._is_full else flat.index_select(0, self._places)

    def padded(self, rows: Tensor) -> Tensor:
        if not self._is_full:
            zeros = rows.new_zeros(self._shape.numel(), *rows.shape[1:])
            rows = zeros.index_copy_(0, self._places, rows)
        return rows.reshape(*self._shape, -1)


def block(layer: Any, rows: Tensor, frames: Frames, positions: Tensor) -> Tensor:
    """`rows` is frames x 1 x width, so that adapters take each frame for an utterance."""
    rows = rows.add(layer.feed_forward1(layer.norm_feed_forward1(rows)), alpha=0.5)
    rows = rows + _attention(layer.self_attn, layer.norm_self_att(rows), frames, positions)
    rows = rows + _convolution(layer.conv, layer.norm_conv(rows), frames)
    rows = rows.add(layer.feed_forward2(layer.norm_feed_forward2(rows)), alpha=0.5)
    return layer.norm_out(rows)  # type: ignore[no-any-return]


def _attention(module: Any, rows: Tensor, frames: Frames, positions: Tensor) -> Tensor:
    """With relative positions, as in Transformer-XL (Dai et al., 2019)."""
    heads = (-1, module.head_dim)
    query, key, value = (
        frames.padded(project(rows)).unflatten(-1, heads).transpose(1, 2)
        for project in (module.q_proj, module.k_proj, module.v_proj)
    )
    relative = module.relative_k_proj(positions)[0].unflatten(-1, heads)
    by_offset = torch.einsum("bhtd,phd->bhtp", query + module.bias_v[:, None], relative)
    bias = _by_pair(by_offset) * module.scaling
    heard = functional.scaled_dot_product_attention(
        query + module.bias_u[:, None],
        key,
        value,
        bias.masked_fill_(frames.is_padding, -torch.inf),
        module.attention_dropout if module.training else 0.0,
        scale=module.scaling,
        enable_gqa=key.shape != query.shape,
    )
    return module.o_proj(frames.rows(heard.transpose(1, 2)))  # type: ignore[no-any-return]


def _by_pair(by_offset: Tensor) -> Tensor:
    """[i, j] is [i, last - i + j]. As a view, it leaves nothing to be kept for the gradient."""
    last = by_offset.shape[-2] - 1
    return by_offset.flatten(-2)[..., last:].unfold(-1, last + 1, max(1, 2 * last))


def _convolution(module: Any, rows: Tensor, frames: Frames) -> Tensor:
    gated, depthwise = (
        functional.glu(_pointwise(module.pointwise_conv1, rows)),
        module.depthwise_conv,
    )
    # With its channels last, a CPU takes a quarter as long. cuDNN would plan anew for each length.
    image = frames.padded(gated)[:, None].permute(0, 3, 1, 2)
    mixed = functional.conv2d(
        image if image.is_cpu else image.contiguous(),
        depthwise.weight[:, :, None],
        depthwise.bias,
        padding=(0, *depthwise.padding),
        groups=depthwise.groups,
    )
    normed = module.norm(frames.rows(mixed.permute(0, 2, 3, 1))[:, 0])[:, None]
    return _pointwise(module.pointwise_conv2, module.activation(normed))


def _pointwise(module: nn.Module, rows: Tensor) -> Tensor:
    if isinstance(module, nn.Conv1d):  # one that trains
        return functional.linear(rows, module.weight.flatten(1), module.bias)
    return module(rows)  # type: ignore[no-any-return]
