"""Products with a frozen weight in 8-bit integers, which some processors do three times as fast.

Each row of either side has its own scale (Dettmers et al., 2023), so an utterance's result does not
depend on the others in its batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from fcpfl_app.speech.backbone import Backbone, CtcBackbone

_LARGEST = 127
_in_use: ContextVar[bool] = ContextVar("int8", default=False)


def is_native(device: torch.device) -> bool:
    """The operator is private, and without VNNI it is far slower than fp32."""
    if device.type != "cpu" or not hasattr(torch, "_int_mm"):
        return False
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get("avx512_vnni")
    )


def suits(backbone: Backbone, tuning: str) -> bool:
    """Only these multiply by their frozen weights through `cpu_kernels`."""
    return tuning == "lora" and isinstance(backbone, CtcBackbone)


@contextmanager
def products(wanted: bool) -> Iterator[None]:
    """For this thread's forward passes, and for the gradients of those."""
    token = _in_use.set(wanted)
    try:
        yield
    finally:
        _in_use.reset(token)


def in_use() -> bool:
    return _in_use.get()


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scales = largest.clamp_(min=1e-30).div_(_LARGEST)
    return (rows * scales.reciprocal()).round_().to(torch.int8), scales


def _product(left: Tensor, right: Tensor) -> Tensor:
    sums = torch._int_mm(left, right)
    return sums.view(torch.float32).copy_(sums)  # in place, which takes half as long


class Rounded:
    def __init__(self, weight: Tensor) -> None:
        self._weight, scales = _rounded(weight.detach())
        self._scales = scales.T

    def forward(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        whole, scales = _rounded(rows)
        outputs = _product(whole, self._weight.T).mul_(scales)
        if bias is None:
            return outputs.mul_(self._scales)
        return torch.addcmul(bias, outputs, self._scales, out=outputs)

    def backward(self, gradient: Tensor) -> Tensor:
        whole, scales = _rounded(gradient * self._scales)
        return _product(whole, self._weight).mul_(scales)
