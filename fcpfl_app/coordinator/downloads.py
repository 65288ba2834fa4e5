"""Flower's processes are offline, so the ServerApp asks the launcher to download a stock model.

They speak through the run folder. Both files end in .part, so a killed run's are cleared away.
"""

import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from fcpfl_app.base.files import write_atomically
from fcpfl_app.coordinator.run_folder import LAUNCHER_LOCK
from fcpfl_app.speech import families, hub
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.stock import STOCK

_REQUEST, _ANSWER = ".download-request.part", ".download-answer.part"
_POLL_SECONDS = 0.2
Say = Callable[[str], object]


def download(name: str, say: Say) -> Backbone:
    if notice := hub.download_notice(name):
        say(notice)
    return families.find(name)


def fetch(name: str, folder: Path, say: Say) -> Backbone:
    """For the ServerApp. Without a launcher, as under a plain `flwr run`, it tries by itself."""
    request, answer = folder / _REQUEST, folder / _ANSWER
    if hub.needs_download(name) and _has_launcher(folder):
        write_atomically(request, name)
        while not answer.exists() and _has_launcher(folder):
            time.sleep(_POLL_SECONDS)
        request.unlink(missing_ok=True)
        if answer.exists():
            error = answer.read_text(encoding="utf-8")
            answer.unlink()
            if error:
                raise hub.NotDownloaded(error)
    return download(name, say)


def serve(folder: Path, say: Say) -> None:
    """For the launcher, while it follows the run."""
    if not (request := folder / _REQUEST).exists():
        return
    name, error = request.read_text(encoding="utf-8"), ""
    request.unlink()
    try:
        download(STOCK[name].name, say)
    except hub.NotDownloaded as failure:
        error = str(failure)
    finally:  # any other error ends the run, and the ServerApp must not be left waiting
        write_atomically(folder / _ANSWER, error)


def _has_launcher(folder: Path) -> bool:
    try:
        with FileLock(folder / LAUNCHER_LOCK, timeout=0):
            return False
    except Timeout:
        return True
