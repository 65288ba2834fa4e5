"""The environment of every Flower process that fcpfl starts. It makes no outbound call."""

import os
import sys
import sysconfig
from pathlib import Path

from fcpfl_app.base.files import cache_root

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray from probing for a public address
    "HF_HUB_OFFLINE": "1",  # the launcher has fetched the backbone by now
}


def quiet(flower_home: Path) -> dict[str, str]:
    # A proxy would carry even loopback traffic off the machine, and RAY_ADDRESS the whole run.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and name != "RAY_ADDRESS"
    }
    scripts = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).resolve().parent)]
    return {
        **inherited,
        **SWITCHES,
        "FLWR_HOME": str(flower_home),
        "FCPFL_CACHE": str(cache_root()),
        "PATH": os.pathsep.join([*scripts, os.environ.get("PATH", os.defpath)]),
    }
