import numpy as np
import pytest

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import atomic_folder, write_atomically


def test_the_cache_stays_within_its_limit_and_keeps_the_newest(tmp_path):
    cache = Cache(tmp_path, 1e-4)
    for number in range(50):
        cache.put(f"site{number % 2}", str(number), {"x": np.full(1000, number, float)})
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.safetensors")) <= 100_000
    assert cache.get("site1", "49")["x"][0] == 49
    assert cache.get("site0", "0") is None


def test_a_site_sees_neither_anothers_entries_nor_damaged_ones(tmp_path):
    cache = Cache(tmp_path, 1)
    cache.put("a", "key", {"x": np.ones(9)})
    assert cache.get("b", "key") is None
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-4])
    assert cache.get("a", "key") is None


def test_a_failed_write_leaves_what_was_there(tmp_path):
    write_atomically(tmp_path / "model/file", "old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "model/file", None)
    with pytest.raises(ZeroDivisionError), atomic_folder(tmp_path / "model") as new:
        (new / "file").write_text(str(1 / 0))
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "file"]
    assert (tmp_path / "model/file").read_text() == "old"
