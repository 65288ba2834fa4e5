import shutil

import pytest

from tests.deploy.rig import Rig


@pytest.fixture
def rig(corpus, voices, tiny, tmp_path):
    if not (shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx")
    found = Rig(tmp_path)
    try:
        found.start_coordinator()
        for site in ("north", "south"):
            found.hospital(site, {"speech": corpus, "voices": voices}, tiny)
            found.start_node(site)
        yield found
    finally:
        found.close()
