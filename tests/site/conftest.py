import pytest

from tests.grid import LocalGrid


@pytest.fixture
def alone(study, corpus, tiny, tmp_path):
    """Runs a study whose one site has these lines in its policy."""

    def start(*lines, run_config=None, own=corpus, fewest=2, **keys):
        head = [f"manifest = '{own}'", f"backbones = ['{tiny}']", f"min-speakers = {fewest}"]
        (tmp_path / "site.toml").write_text("\n".join(["site = 'north'", *head, *lines]))
        start.grid = LocalGrid([{"policy": str(tmp_path / "site.toml")}], run_config or {})
        return study(grid=start.grid, min_sites=1, **{"method": "fedavg", "rounds": 1, **keys})

    return start
