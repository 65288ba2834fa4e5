"""Stand-ins for transformers' layers, which compute the same thing in less time."""

from functools import partial

import torch
from torch import Tensor, nn

from fcpfl_app.speech import int8
from fcpfl_app.speech.cpu_kernels import Frozen

product = partial(Frozen, packs_fp32=False)


class FrozenLinear(nn.Module):
    """Autocast would convert a frozen weight to bf16 again at every step."""

    def __init__(self, base: nn.Linear | nn.Conv1d) -> None:
        super().__init__()
        self.weight = nn.Parameter(base.weight.flatten(1), requires_grad=False)
        self.bias = base.bias
        self._product = product(self.weight, self.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        if torch.is_autocast_enabled(inputs.device.type):
            rows = rows.bfloat16()
        return self._product(rows).view(*inputs.shape[:-1], -1)


class FrozenPointwise(FrozenLinear):
    """A convolution of width one is a linear layer over the channels."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.transpose(1, 2)).transpose(1, 2)


class SharedPositions(nn.Module):
    """The positions are the same for every utterance of a batch, so they are projected once.

    They run from the furthest ahead to the furthest behind, so a short batch's are the middle of
    `usual`, whose projection is kept if it is frozen.
    """

    def __init__(self, projection: nn.Module, usual: Tensor) -> None:
        super().__init__()
        self.projection, self._usual = projection, usual
        self._kept: dict[bool, Tensor] = {}  # by whether autocast is on

    def forward(self, positions: Tensor) -> Tensor:
        batch, length, _ = positions.shape
        first = (self._usual.shape[1] - length) // 2
        if first < 0 or not isinstance(self.projection, FrozenLinear):
            projected: Tensor = self.projection(positions[:1])
            return projected.expand(batch, -1, -1)
        if (key := torch.is_autocast_enabled(positions.device.type)) not in self._kept:
            with int8.products(False):
                self._kept[key] = self.projection(self._usual.to(positions.device))
        return self._kept[key][:, first : first + length].expand(batch, -1, -1)
