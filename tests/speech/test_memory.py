from dataclasses import replace

import psutil
import pytest

from fcpfl_app.speech import families, memory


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


def test_weights_that_are_stored_in_16_bits_take_twice_their_size(tiny):
    backbone = families.find(str(tiny))
    half = replace(backbone, config=backbone.config | {"dtype": "bfloat16"})
    size = (tiny / "model.safetensors").stat().st_size
    assert (memory.weight_bytes(backbone), memory.weight_bytes(half)) == (size, 2 * size)
