"""Checks the inputs, runs the Flower app, and reports how it went."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from fcpfl_app.base.errors import NO_GPU, InputError, RunError
from fcpfl_app.base.files import absolute
from fcpfl_app.cli import display
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import parse_setting, points, read_layer, resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.coordinator import progress, run_folder
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.screening import inputs as screening_inputs
from fcpfl_app.launch import remote
from fcpfl_app.launch.simulation import resources, simulation
from fcpfl_app.metrics.results import read_results
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.screening.names import needs_backbone

_NO_ROOM_BYTES = 1e6


def need_data(manifest: Path | None, superlink: str | None) -> None:
    if manifest is None and superlink is None:
        raise InputError("Give a MANIFEST to simulate its sites, or --superlink for real ones.")


def configure(
    catalogue: Catalogue,
    manifest: Path | None,
    out: Path,
    file: Path | None,
    settings: list[str] | None,
    resume: bool,
    chosen: Layer | None = None,
    usual: Layer | None = None,
) -> Config:
    """`chosen` keys come from the command's own options, and `usual` ones are its defaults."""
    out = out.resolve()
    layers: list[Layer] = []
    if resume and (out / run_folder.CONFIG).exists():
        layers.append(read_layer(out / run_folder.CONFIG))
    elif resume:
        print(f"{out} holds no run to resume, so a new one starts there.", file=sys.stderr)
    if file is not None:
        layers.append(read_layer(file))
    layers.append(dict(map(parse_setting, settings or [])))
    places = {
        "manifest": str(absolute(manifest)) if manifest else "",
        "out": str(out),
        "task": "asr",
    }
    config = resolve([*layers, {**places, "resume": resume, **(chosen or {})}], catalogue)
    if usual and not config.methods:
        config = resolve([config.values(), usual], catalogue)
    return run_folder.check(out, config.model_copy(update={"backbone": located(config.backbone)}))


def located(backbone: str) -> str:
    """Flower's processes have another working folder and home, so a path must be absolute."""
    folder = Path(backbone).expanduser()
    return str(folder.resolve()) if folder.is_dir() else backbone


def _check(config: Config, catalogue: Catalogue, simulated: bool) -> int:
    """What the ServerApp would refuse is refused before Flower starts. It returns the sites."""
    if config.task == "screening":
        return len(screening_inputs.load(config, simulated=simulated).site_names)
    return len(inputs.load(config, catalogue, simulated=simulated).site_names)


def launch(config: Config, catalogue: Catalogue, superlink: str | None = None) -> None:
    began, folder = time.monotonic(), Path(config.out)
    link = remote.connection(superlink) if superlink else None
    print("Checking the settings and the data", file=sys.stderr)
    configs = [point for _, point in points(config, catalogue)]
    sites = max(_check(point, catalogue, link is None) for point in configs)
    flower: AbstractContextManager[Callable[[], bool]]
    if link:
        flower = remote.running(config, link)
    else:
        neural = config.task == "asr" or any(map(needs_backbone, config.feature_set_names))
        gpus = max(map(_gpus, {point.device for point in configs})) if neural else 0
        flower = simulation(config, resources(sites, gpus, config.task == "screening"))
    advice = "Add --resume to carry on with the same settings, or choose a new --out for others."
    try:
        with run_folder.locked(folder, run_folder.LAUNCHER_LOCK):
            with run_folder.locked(folder):  # a plain `flwr run` holds only this one
                (folder / progress.FILE).unlink(missing_ok=True)
            with flower as alive:
                status = display.follow(folder, alive, began)
    except KeyboardInterrupt:
        print(f"Stopped. {advice}", file=sys.stderr)
        raise
    if status.error and status.bad_input:
        raise InputError(status.error)
    # `flwr run` exits 0 when the ServerApp fails, so only the app's own word counts.
    if not status.finished:
        full = shutil.disk_usage(folder).free < _NO_ROOM_BYTES
        unexplained = (
            run_folder.DISK_FULL if full else "Flower stopped before the run had finished."
        )
        reason = status.error or unexplained
        raise RunError(f"{reason} See {folder / run_folder.LOG}. {advice}")
    display.show(read_results(folder))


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
        raise InputError(NO_GPU)
    return count
