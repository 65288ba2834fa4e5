"""Stand-ins for transformers' layers, which compute the same thing in less time."""

from functools import partial

import torch
from torch import Tensor, nn

from fcpfl_app.speech import int8
from fcpfl_app.speech.cpu_kernels import Frozen

product = partial(Frozen, packs_fp32=False)


class FrozenLinear(nn.Module):
    """Autocast would convert a frozen weight to bf16 again at every step.

    A convolution of width one is a linear layer over the channels.
    """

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


class SharedPositions(nn.Module):
    """The projection of the relative positions, which is kept if it is frozen.

    They run from the furthest ahead to the furthest behind, so a short batch's are the middle of
    `usual`.
    """

    def __init__(self, projection: nn.Module, usual: Tensor) -> None:
        super().__init__()
        self.projection, self._usual = projection, usual
        self._kept: dict[bool, Tensor] = {}  # by whether autocast is on

    def forward(self, positions: Tensor) -> Tensor:
        length = positions.shape[1]
        first = (self._usual.shape[1] - length) // 2
        if first < 0 or not isinstance(self.projection, FrozenLinear):
            return self.projection(positions)  # type: ignore[no-any-return]
        if (key := torch.is_autocast_enabled(positions.device.type)) not in self._kept:
            with int8.products(False):
                self._kept[key] = self.projection(self._usual.to(positions.device))
        return self._kept[key][:, first : first + length]
