"""Checks the inputs, runs the Flower app in simulation, and reports how it went."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from fcpfl_app.cli import display
from fcpfl_app.cli.simulation import simulation
from fcpfl_app.config import Config, Layer, parse_setting, read_layer, resolve
from fcpfl_app.errors import InputError, RunError
from fcpfl_app.federation import inputs, progress, run_folder
from fcpfl_app.files import read_versioned
from fcpfl_app.method import Catalogue


def configure(
    catalogue: Catalogue,
    manifest: Path | None,
    out: Path,
    file: Path | None,
    settings: list[str] | None,
    resume: bool,
    chosen: Layer | None = None,
) -> Config:
    """Flower's processes have another working folder and home, so every path is made absolute."""
    out = out.resolve()
    layers: list[Layer] = []
    if resume and (out / run_folder.CONFIG).exists():
        layers.append(read_layer(out / run_folder.CONFIG))
    if file is not None:
        layers.append(read_layer(file))
    layers.append(dict(map(parse_setting, settings or [])))
    places = {"manifest": str(manifest.resolve()) if manifest else "", "out": str(out)}
    config = resolve([*layers, {**places, "resume": resume, **(chosen or {})}], catalogue)
    if (folder := Path(config.backbone).expanduser()).is_dir():
        config = config.model_copy(update={"backbone": str(folder.resolve())})
    return run_folder.check(out, config)


def launch(config: Config, catalogue: Catalogue) -> None:
    began, folder = time.monotonic(), Path(config.out)
    print("Checking the manifest, the audio and the backbone", file=sys.stderr)
    sites = len(inputs.load(config, catalogue, simulated=True).site_names)
    gpus = _gpus(config.device)
    with run_folder.locked(folder):  # first make sure that the files are not another run's
        (folder / progress.FILE).unlink(missing_ok=True)
    advice = "Add --resume to the same command to carry on."
    try:
        with simulation(config, sites, gpus) as process:
            status = display.follow(folder, lambda: process.poll() is None, began)
    except KeyboardInterrupt:
        print(f"Stopped. {advice}", file=sys.stderr)
        raise
    if status.error and status.bad_input:
        raise InputError(status.error)
    # `flwr run` exits 0 when the ServerApp fails, so only the app's own word counts.
    if not status.finished:
        reason = status.error or "Flower stopped before the run had finished."
        raise RunError(f"{reason} See {folder / run_folder.LOG}. {advice}")
    display.show(_results(folder))


def _results(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / run_folder.RESULTS, run_folder.RESULTS_FORMAT)


def _gpus(device: str) -> int:
    if device == "cpu":
        return 0
    # In another process, so that this one does not hold torch's memory for the whole run.
    probe = "import torch; print(torch.cuda.device_count() * torch.cuda.is_available())"
    answer = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if answer.returncode:
        raise RunError(f"PyTorch does not start. Reinstall it. It said: {answer.stderr[-300:]}")
    count = int(answer.stdout.split()[-1])
    if device == "cuda" and not count:
        raise InputError('device is "cuda", but PyTorch finds no GPU. Set device to auto or cpu.')
    return count
