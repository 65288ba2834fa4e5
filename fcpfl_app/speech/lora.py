"""A frozen linear layer with a low-rank adapter (LoRA), and any cluster adapters beside it.

peft computes the same for one adapter, and the tests hold this to it. It cannot mix adapters by
utterance, and it is slower.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# From a frozen weight and bias to the function that applies them. A family may have a faster one.
Product = Callable[[Tensor, Tensor | None], Callable[[Tensor], Tensor]]
# transformers' modules pass no argument of ours down to a layer, so it goes in the call's context.
_scales: ContextVar[Tensor | None] = ContextVar("scales", default=None)


@contextmanager
def scaled(scales: Tensor | None) -> Iterator[None]:
    """For one forward pass: each utterance's scale for each rank, the shared adapter's first."""
    token = _scales.set(scales)
    try:
        yield
    finally:
        _scales.reset(token)


def repeated(utterances: Tensor) -> AbstractContextManager[None]:
    """For a pass whose rows are single frames of those utterances."""
    scales = _scales.get()
    return scaled(None if scales is None else scales[utterances])


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    return partial(functional.linear, weight=weight, bias=bias)


def add_adapters(
    layers: nn.Module, names: tuple[str, ...], rank: int, product: Product = _linear
) -> None:
    """Give an adapter to each linear layer whose name ends in one of `names`."""
    for name, module in list(layers.named_modules()):
        if name.endswith(names) and isinstance(module, nn.Linear):
            layers.set_submodule(name, LoraLinear(module, rank, product))


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int, product: Product) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.lora_A = nn.Parameter(torch.zeros(rank, base.in_features))
        self.lora_B = nn.Parameter(torch.zeros(base.out_features, rank))
        self.cluster_A: nn.Parameter | None = None
        self.cluster_B: nn.Parameter | None = None
        self._frozen = product(self.weight, self.bias)

    def hold_clusters(self, shape: tuple[int, int] | None) -> None:
        self.cluster_A, self.cluster_B = (
            nn.Parameter(self.lora_A.new_zeros(*shape, width)) if shape else None
            for width in reversed(self.weight.shape)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.flatten(0, -2)
        if torch.is_autocast_enabled(inputs.device.type):
            flat = flat.bfloat16()
        outputs: Tensor = self._frozen(flat)
        down: Tensor = self.lora_A
        up = self.lora_B.T
        if self.cluster_A is not None and self.cluster_B is not None:
            down = torch.cat([down, self.cluster_A.flatten(0, 1)])
            up = torch.cat([up, self.cluster_B.flatten(0, 1)])
        if torch.is_grad_enabled() or not inputs.is_cpu or up.any():  # zero if untrained
            low = flat @ down.T
            if (scales := _scales.get()) is not None:
                by_utterance = low.unflatten(0, inputs.shape[:-1])
                low = (by_utterance * scales[:, None].to(low.dtype)).flatten(0, 1)
            outputs.addmm_(low, up.to(outputs.dtype))
        return outputs.view(*inputs.shape[:-1], -1)
