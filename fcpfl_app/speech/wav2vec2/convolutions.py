"""The frozen convolutional encoder as matrix products, which a CPU runs faster."""

from typing import Any

import torch
from torch import Tensor, nn

from fcpfl_app.speech.cpu_kernels import Frozen

_ROWS = 512  # per product, so that the windows stay in the processor's cache


class Convolutions:
    def __init__(self, extractor: Any) -> None:
        self._extractor = extractor
        self._products = [
            Frozen(layer.conv.weight.detach().mT.flatten(1), layer.conv.bias)
            for layer in extractor.conv_layers
        ]

    def __call__(self, wave: Tensor) -> Tensor:
        """Frames x channels, for one unpadded utterance: group norm would see any padding."""
        if not wave.is_cpu:
            return self._extractor(wave[None])[0].T  # type: ignore[no-any-return]
        states = wave[:, None]
        for layer, product in zip(self._extractor.conv_layers, self._products, strict=True):
            windows = states.unfold(0, layer.conv.kernel_size[0], layer.conv.stride[0]).mT
            norm = getattr(layer, "layer_norm", nn.Identity())
            if isinstance(norm, nn.GroupNorm):
                product, norm = _normalised(layer.conv, norm, windows.flatten(1)), nn.Identity()
            states = wave.new_empty(len(windows), layer.conv.out_channels)
            for source, target in zip(windows.split(_ROWS), states.split(_ROWS), strict=True):
                target.copy_(layer.activation(norm(product(source.flatten(1)))))
        return states


def _normalised(conv: nn.Conv1d, norm: nn.GroupNorm, windows: Tensor) -> Frozen:
    """The first layer with its norm folded in. A channel's moments follow from the windows'."""
    weight, exact = conv.weight.flatten(1).double(), windows.double()
    variance = (weight @ torch.cov(exact.T, correction=0) * weight).sum(1)
    weight = weight * (norm.weight * (variance + norm.eps).rsqrt())[:, None]
    return Frozen(weight.float(), (norm.bias - weight @ exact.mean(0)).float())
