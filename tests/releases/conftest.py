"""Each test runs for every pinned release, on its own copy of what that release stored."""

import functools
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.releases import stored


@dataclass
class Release:
    original: Path  # only read
    root: Path  # the test's copy
    expected: dict
    surface: dict


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    @functools.cache
    def unpack(name):
        folder = tmp_path_factory.mktemp("release")
        with tarfile.open(stored.HERE / name / stored.ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        return folder

    return unpack


@pytest.fixture
def release(request, unpacked, tmp_path):
    original = unpacked(request.param)
    records = (stored.HERE / request.param / name for name in ("expected.json", "surface.json"))
    root = shutil.copytree(original, tmp_path / "moved")
    yield Release(original, root, *map(stored.read_json, records))
    shutil.rmtree(root)
