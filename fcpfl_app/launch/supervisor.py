"""Runs the SuperLink and `flwr run`, then ends every process that they started.

It is a process of its own, and stops when its input closes. So it cleans up however the launcher
ends, even by SIGKILL.
"""

import ctypes
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

SUPERLINK_NOT_STARTED, SUPERLINK_DIED = 3, 4  # exit statuses
_PR_SET_CHILD_SUBREAPER = 36
_START_SECONDS = 120


class ProcessTree:
    """Every descendant seen so far. Ray's workers leave their parents' process groups."""

    def __init__(self) -> None:
        self._seen: set[psutil.Process] = set()
        if sys.platform == "linux":  # orphans then come to this process, and not to init
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def living(self) -> list[psutil.Process]:
        self._seen.update(psutil.Process().children(recursive=True))
        self._seen = {process for process in self._seen if process.is_running()}
        return list(self._seen)

    def kill(self) -> None:
        # Killing is safe, since every file in the run folder is written atomically.
        deadline = time.monotonic() + 30
        while (processes := self.living()) and time.monotonic() < deadline:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(processes, timeout=2)


def _input_stays_open(seconds: float) -> bool:
    return not select.select([sys.stdin], [], [], seconds)[0]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _run(work: Path, port: int, resources: str, tree: ProcessTree) -> int:
    address = ["--host", "127.0.0.1", "--port", str(port)]
    link = subprocess.Popen(
        ["flower-superlink", "--insecure", "--simulation", *address], stdin=subprocess.DEVNULL
    )
    deadline = time.monotonic() + _START_SECONDS
    while not _listening(port):
        if link.poll() is not None or time.monotonic() > deadline or not _input_stays_open(0.1):
            print("The SuperLink did not start.")
            return SUPERLINK_NOT_STARTED
    settings = ["--run-config", str(work / "run.toml"), "--federation-config", resources]
    run = subprocess.Popen(
        ["flwr", "run", str(work / "app"), "--stream", *settings], stdin=subprocess.DEVNULL
    )
    while run.poll() is None and link.poll() is None and _input_stays_open(1.0):
        tree.living()
    return 0 if link.poll() is None else SUPERLINK_DIED


def main(work: Path, port: int, resources: str) -> int:
    os.environ["PYTHONUNBUFFERED"] = "1"  # or the log would lose its last lines to the kill
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    tree = ProcessTree()
    try:
        return _run(work, port, resources, tree)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        tree.kill()
        shutil.rmtree(work)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
