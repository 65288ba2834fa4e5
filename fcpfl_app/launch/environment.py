"""The environment of every Flower process that fcpfl starts. It makes no outbound call."""

import os
import sysconfig
from importlib.metadata import files
from pathlib import Path

from fcpfl_app.base.files import cache_root

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray from probing for a public address
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",  # the launcher has fetched the backbone by now
}


def flower_environment(flower_home: Path) -> dict[str, str]:
    # A proxy would carry even loopback traffic off the machine, and a stray RAY_ADDRESS the run.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and name != "RAY_ADDRESS"
    }
    return {
        **inherited,
        **SWITCHES,
        "FLWR_HOME": str(flower_home),
        "FCPFL_CACHE": str(cache_root()),
        "PATH": os.pathsep.join([*_script_folders(), os.environ.get("PATH", os.defpath)]),
    }


def _script_folders() -> list[str]:
    """Flower starts its own commands by name, and `pip --user` puts them away from Python's."""
    commands = (path for path in files("flwr") or () if path.name == "flower-superlink")
    installed = [str(Path(str(path.locate())).resolve().parent) for path in commands]
    return [*installed, sysconfig.get_path("scripts")]
