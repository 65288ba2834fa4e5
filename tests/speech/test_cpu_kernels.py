from types import SimpleNamespace

import pytest
import torch

from fcpfl_app.speech import cpu_kernels


@pytest.mark.parametrize("missing", cpu_kernels._OPERATORS)
def test_a_torch_without_a_private_operator_gives_the_same_product(missing, monkeypatch):
    others = dict.fromkeys(set(cpu_kernels._OPERATORS) - {missing})
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**others))
    monkeypatch.setattr(cpu_kernels, "_PACKED_TYPES", cpu_kernels._packed_types())
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(5, 3), torch.randn(5), torch.randn(4, 3, requires_grad=True)
    found = cpu_kernels.Frozen(weight, bias)(rows)
    found.sum().backward()
    assert torch.allclose(found, rows @ weight.T + bias, atol=1e-6)
    assert torch.allclose(rows.grad, weight.sum(0).expand(4, 3), atol=1e-6)
