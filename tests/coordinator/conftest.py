import pytest

from tests.grid import LocalGrid


@pytest.fixture
def federation(corpus, tiny):
    def build(meddle=None, names=("north", "south", "west"), manifest=corpus):
        shared = {"manifest": str(manifest), "min-speakers": 1, "backbones": str(tiny)}
        return LocalGrid([{"site": name, **shared} for name in names], {}, meddle=meddle)

    return build
