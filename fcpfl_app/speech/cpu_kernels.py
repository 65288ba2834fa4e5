"""Products with a frozen weight, which is converted and packed for the CPU's kernels only once."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fcpfl_app.speech import int8

_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported")


def _packed_types() -> set[torch.dtype]:
    """The operators are private, so a torch without any of them uses its plain products."""
    onednn = torch.ops.mkldnn
    if not (torch.backends.mkldnn.is_available() and all(hasattr(onednn, n) for n in _OPERATORS)):
        return set()
    return {torch.float32, *[torch.bfloat16] * onednn._is_mkldnn_bf16_supported()}


_PACKED_TYPES = _packed_types()
# Without AVX-512, oneDNN is slower than torch's own product on a weight that is not packed.
_WIDE = torch.backends.cpu.get_cpu_capability() == "AVX512"


class Frozen:
    """rows @ weight.T + bias, in the rows' precision.

    A packed weight is a copy, so a large model does without `packs_fp32`.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, packs_fp32: bool = True) -> None:
        self._weight, self._bias, self._packs_fp32 = weight, bias, packs_fp32
        self._prepared: dict[tuple[torch.dtype, bool], tuple[Tensor, Tensor | None]] = {}

    def __call__(self, rows: Tensor) -> Tensor:
        return _Product.apply(rows, self)  # type: ignore[no-untyped-call, no-any-return]

    @cached_property
    def _rounded(self) -> int8.Rounded:
        return int8.Rounded(self._weight, self._bias)

    @cached_property
    def _rounded_back(self) -> int8.Rounded:
        return int8.Rounded(self._weight.T.contiguous(), None)

    def multiply(self, rows: Tensor, backward: bool, rounds: bool = False) -> Tensor:
        if rounds:
            return (self._rounded_back if backward else self._rounded)(rows.contiguous())
        packed = rows.is_cpu and rows.dtype in _PACKED_TYPES
        if packed and rows.dtype == torch.float32 and not self._packs_fp32:
            linear = _onednn if _WIDE else functional.linear
            if backward:
                return linear(rows, self._weight.T, None)
            return linear(rows, self._weight, self._bias)
        if (key := (rows.dtype, backward and rows.is_cpu)) not in self._prepared:
            weight = self._weight.to(rows.dtype)
            if packed:
                weight = weight.T.contiguous() if backward else weight
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
            self._prepared[key] = weight, None if self._bias is None else self._bias.to(rows.dtype)
        weight, bias = self._prepared[key]
        if not packed:
            return rows @ weight if backward else functional.linear(rows, weight, bias)
        return _onednn(rows, weight, None if backward else bias)


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(  # type: ignore[no-any-return]
        rows.contiguous(), weight, bias, "none", [], ""
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, frozen: Frozen) -> Tensor:
        context.frozen, context.rounds = frozen, int8.in_use()
        return frozen.multiply(rows, False, context.rounds)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.frozen.multiply(gradient, True, context.rounds), None
