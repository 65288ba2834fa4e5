from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from safetensors.numpy import save_file

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech import memory


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}, 5000),
        ("0::/", {"memory.max": "7000"}, 7000),
        ("4:memory:/a\n3:cpu:/b", {"memory/a/memory.limit_in_bytes": "6000"}, 6000),
        ("0::/a", {"a/memory.max": "max"}, 0.9 * psutil.virtual_memory().total),
    ],
)
def test_a_container_has_only_its_limit(tmp_path, monkeypatch, membership, limits, expected):
    for name, text in {"membership": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.host_bytes() == expected


def test_transcribing_needs_less_than_adapters_and_they_less_than_full_tuning():
    def fits(gb):
        machine = memory.Machine(gb * 1e9)
        return [not machine.shortage(2_400_000_000, tuning) for tuning in ("none", "lora", "full")]

    assert [sum(fits(gb)) for gb in (3, 4, 8, 16)] == [0, 1, 2, 3]


def test_the_check_can_be_switched_off(monkeypatch):
    machine = memory.Machine(1e9)
    assert machine.shortage(2_400_000_000, "lora")
    monkeypatch.setenv("FCPFL_MEMORY_CHECK", "off")
    assert not machine.shortage(2_400_000_000, "lora")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_weight_takes_four_bytes_whatever_the_file_or_the_config_says(tmp_path, dtype):
    path = tmp_path / "model.safetensors"
    save_file({"a": np.ones((3, 5), dtype), "b": np.ones(2, dtype)}, path)
    backbone = SimpleNamespace(folder=tmp_path, config={"dtype": "bfloat16"})
    assert memory.weight_bytes(backbone) == 4 * 17
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="Copy them again"):
        memory.weight_bytes(backbone)
