"""A private Flower simulation that makes no outbound call."""

import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

import fcpfl_app
from fcpfl_app.base.files import cache_root
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import pyproject_path
from fcpfl_app.coordinator.run_folder import LOG
from fcpfl_app.launch import supervisor
from fcpfl_app.launch.cluster import Cluster
from fcpfl_app.launch.environment import flower_environment
from fcpfl_app.launch.workers import Workers
from fcpfl_app.speech.memory import WORKERS, WORKERS_PER_CARD

# None while Flower is running. After that, the cause and the cure if the run did not finish.
Poll = Callable[[], str | None]
STOPPED = (
    "Flower stopped before the run had finished, as it does when one of its processes is killed or "
    "runs out of memory, so add --resume to carry on from the last checkpoint."
)
_ENDINGS = {
    supervisor.SUPERLINK_DIED: (
        "Flower's server (the SuperLink) died before the run had finished, so check that memory "
        "has not run out, and add --resume to carry on from the last checkpoint."
    ),
    supervisor.SUPERLINK_NOT_STARTED: (
        "Flower's server (the SuperLink) did not start, so try again, and reinstall fcpfl if it "
        "still fails."
    ),
}
_LONGEST_TEMP_PATH = 20  # Ray's socket paths start with it, and may not pass 103 bytes


def environment(work: Path) -> dict[str, str]:
    from huggingface_hub import constants

    home = work / "home"
    home.mkdir()
    # Without this file Ray asks cloud metadata services where it runs. It has no switch for that.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **flower_environment(work / "flwr"),
        "HOME": str(home),
        "RAY_TMPDIR": str(work),
        # These would otherwise follow HOME.
        "HF_HUB_CACHE": str(Path(constants.HF_HUB_CACHE).resolve()),
        "PYTHONUSERBASE": str(sysconfig.get_config_var("userbase")),
    }


def copy_app(folder: Path) -> None:
    """An installed package has no pyproject.toml beside it, and Flower needs one."""
    root = Path(fcpfl_app.__file__).parent.parent
    for package in ("fcpfl_app", "baselines"):
        skipped = shutil.ignore_patterns("__pycache__", "pyproject.toml")
        shutil.copytree(root / package, folder / package, ignore=skipped)
    shutil.copyfile(pyproject_path(), folder / "pyproject.toml")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def simulation(config: Config, workers: Workers, cluster: Cluster | None = None) -> Iterator[Poll]:
    """Runs the app. On leaving, none of its processes or temporary files remain."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    # A cluster's workers load the app from here, so it must be on storage that they share.
    place = cache_root() if cluster else None if short else "/tmp"
    with tempfile.TemporaryDirectory(prefix="fc", dir=place) as name:
        work, port = Path(name), free_port()
        federation = workers.federation_config(starts_ray=cluster is None)
        variables = environment(work) | {
            WORKERS_PER_CARD: str(workers.per_card or 1),
            WORKERS: str(workers.count),
        }
        copy_app(work / "app")
        (work / "run.toml").write_text(tomli_w.dumps(config.values()), encoding="utf-8")
        (work / "flwr").mkdir()
        link = {"default": "own", "own": {"address": f"127.0.0.1:{port}", "insecure": True}}
        (work / "flwr" / "config.toml").write_text(tomli_w.dumps({"superlink": link}))
        command = [sys.executable, "-m", supervisor.__name__]
        with (Path(config.out) / LOG).open("ab") as log:
            process = subprocess.Popen(
                [*command, str(work), str(port), federation],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=work / "app",
                env=cluster.joining(variables) if cluster else variables,
                start_new_session=True,  # Ctrl-C reaches the launcher alone
            )
        with process:  # closes its input, which tells it to clean up, and waits for that
            try:
                yield (
                    lambda: (
                        None if (code := process.poll()) is None else _ENDINGS.get(code, STOPPED)
                    )
                )
            finally:
                process.communicate()
