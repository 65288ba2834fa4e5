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

_LARGEST, _LEVELS, _TINY = 127, 255, 1e-30
_OPERATORS = ("qlinear_prepack", "qlinear_pointwise")
_in_use: ContextVar[bool] = ContextVar("int8", default=False)


def is_native(device: torch.device) -> bool:
    """The operators are private, and without VNNI their sums overflow."""
    if device.type != "cpu" or not all(hasattr(torch.ops.onednn, name) for name in _OPERATORS):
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


class Rounded:
    """rows @ weight.T + bias, from a copy of the weight that is packed for oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        weight = weight.detach()
        scales = weight.abs().amax(1).clamp_(min=_TINY).div_(_LARGEST)
        whole = (weight / scales[:, None]).round_()
        packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), [256, weight.shape[1]])
        self._weight = packed, scales, torch.zeros(len(scales), dtype=torch.int64)
        self._sums, self._bias = whole.sum(1) * scales, bias

    def __call__(self, rows: Tensor) -> Tensor:
        """A row is least + step x levels, so a lopsided one, as after SiLU, uses every level."""
        least, most = rows.amin(1, True).clamp_(max=0), rows.amax(1, True).clamp_(min=_TINY)
        step = (most - least).div_(_LEVELS)
        levels = (rows - (least - step / 2)).mul_(step.reciprocal())
        levels = levels.to(torch.int16).to(torch.uint8)  # a third of the time of one conversion
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        outputs.mul_(step).addcmul_(least, self._sums)
        return outputs if self._bias is None else outputs.add_(self._bias)
