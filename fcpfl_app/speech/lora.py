"""A frozen linear layer with a low-rank adapter (LoRA), and any cluster adapters beside it.

peft computes the same for one adapter, and the tests hold this to it. It cannot mix adapters by
utterance, and it is slower.
"""

import torch
from torch import Tensor, nn

from fcpfl_app.speech.cpu_kernels import Frozen


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.lora_A = nn.Parameter(torch.zeros(rank, base.in_features))
        self.lora_B = nn.Parameter(torch.zeros(base.out_features, rank))
        self.cluster_A: nn.Parameter | None = None
        self.cluster_B: nn.Parameter | None = None
        self.gates: Tensor | None = None  # each utterance's scale for each rank, the shared first
        self._frozen = Frozen(self.weight, self.bias)

    def hold_clusters(self, shape: tuple[int, int] | None) -> None:
        self.cluster_A, self.cluster_B = (
            nn.Parameter(self.lora_A.new_zeros(*shape, width)) if shape else None
            for width in reversed(self.weight.shape)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.flatten(0, -2)
        if torch.is_autocast_enabled(inputs.device.type):
            flat = flat.bfloat16()
        outputs = self._frozen(flat)
        down: Tensor = self.lora_A
        up = self.lora_B.T
        if self.cluster_A is not None and self.cluster_B is not None:
            down = torch.cat([down, self.cluster_A.flatten(0, 1)])
            up = torch.cat([up, self.cluster_B.flatten(0, 1)])
        if torch.is_grad_enabled() or not inputs.is_cpu or up.any():  # zero if untrained
            low = flat @ down.T
            if self.gates is not None:
                by_utterance = low.unflatten(0, inputs.shape[:-1])
                low = (by_utterance * self.gates[:, None].to(low.dtype)).flatten(0, 1)
            outputs.addmm_(low, up.to(outputs.dtype))
        return outputs.unflatten(0, inputs.shape[:-1])  # type: ignore[no-any-return]
