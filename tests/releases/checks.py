"""Comparing today's output with a release's, with room for another CPU's rounding."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.releases import stored

RELEASES = sorted(path.parent.name for path in stored.HERE.glob(f"*/{stored.ARCHIVE}"))
assert RELEASES, "no release is pinned"
TOLERANCE = 1e-3
# Costs, places, versions and wording may change. `assert_still_writes` checks that they are there.
_MAY_CHANGE = {"seconds", "bytes_up", "bytes_down", "exchanges", "mb_up", "mb_down"}
_MAY_CHANGE |= {"format", "versions", "manifest", "out", "backbone", "resume"}
_MAY_CHANGE |= {"summary", "meaning", "note"}

every_release = pytest.mark.parametrize("release", RELEASES, indirect=True)


def every(kind, but=()):
    """Runs a test with the `name` of each entry under `kind` in each release's expected.json."""
    cases = [
        (release, name)
        for release in RELEASES
        for name in stored.read_json(stored.HERE / release / "expected.json")[kind]
        if name not in but
    ]
    return pytest.mark.parametrize(("release", "name"), cases, indirect=["release"])


def differences(now, then, path=""):
    """Where `now` lacks or changes something in `then`. It may have fields of its own."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - _MAY_CHANGE:
            yield from differences(now.get(key, "(missing)"), then[key], f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(then, TOLERANCE, TOLERANCE) if isinstance(then, float) else then):
        yield f"{path} is {now!r}, and was {then!r}"


def assert_same(now, then):
    assert then
    found = sorted(differences(now, then))
    assert not found, "\n".join([f"{len(found)} values differ from the release's:", *found[:20]])


def assert_same_weights(model, earlier):
    """By value, since a later format may rename the tensors or share them out among files."""

    def tensors(folder):
        return [t for path in folder.glob("*.safetensors") for t in load_file(path).values()]

    def close(now, then):
        limit = 10 * TOLERANCE * np.linalg.norm(then)
        return now.shape == then.shape and np.linalg.norm(now - then) <= limit

    found, wanted = tensors(model), tensors(earlier)
    assert wanted
    lost = sum(not any(close(now, then) for now in found) for then in wanted)
    assert not lost, f"{model} lacks {lost} of the {len(wanted)} tensors of {earlier}"


def assert_still_writes(folder, pinned):
    found = stored.contents(folder)
    lost = {name: set(fields) - found.get(name, set()) for name, fields in pinned.items()}
    assert pinned
    lost = {name: sorted(fields) for name, fields in lost.items() if fields}
    assert not lost, f"{folder} lacks these fields or columns: {lost}"
