"""A frozen linear layer with a low-rank adapter (LoRA).

peft computes the same, and the tests hold this to it. This one exists for speed: a frozen weight
can be packed once for oneDNN, and the adapter's product is added in place.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_ONEDNN = torch.backends.mkldnn.is_available() and all(
    hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise")
)


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.lora_A = nn.Parameter(torch.zeros(rank, base.in_features))
        self.lora_B = nn.Parameter(torch.zeros(base.out_features, rank))
        self._prepared: dict[str, Tensor] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.flatten(0, -2)
        if torch.is_autocast_enabled(inputs.device.type):
            flat = flat.bfloat16()
            if "bf16" not in self._prepared:  # autocast would convert a frozen weight every step
                self._prepared["bf16"] = self.weight.bfloat16()
            outputs = functional.linear(flat, self._prepared["bf16"], self.bias)
        elif _ONEDNN and inputs.is_cpu:
            outputs = _Packed.apply(flat, self)  # type: ignore[no-untyped-call]
        else:
            outputs = functional.linear(flat, self.weight, self.bias)
        if torch.is_grad_enabled() or not inputs.is_cpu or self.lora_B.any():  # zero if untrained
            outputs.addmm_(flat @ self.lora_A.T, self.lora_B.T.to(outputs.dtype))
        return outputs.unflatten(0, inputs.shape[:-1])  # type: ignore[no-any-return]

    def product(self, inputs: Tensor, direction: str) -> Tensor:
        forward = direction == "forward"
        if direction not in self._prepared:
            weight = self.weight if forward else self.weight.T.contiguous()
            self._prepared[direction] = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
        return torch.ops.mkldnn._linear_pointwise(  # type: ignore[no-any-return]
            inputs.contiguous(),
            self._prepared[direction],
            self.bias if forward else None,
            "none",
            [],
            "",
        )


class _Packed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: LoraLinear) -> Tensor:
        context.layer = layer
        return layer.product(inputs, "forward")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layer.product(gradient, "backward"), None
