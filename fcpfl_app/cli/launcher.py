"""Checks the inputs, runs the Flower app in simulation, and reports how it went."""

import subprocess
import sys
import time
from pathlib import Path

from fcpfl_app.cli import display
from fcpfl_app.cli.simulation import simulation
from fcpfl_app.config import Config, Layer, parse_setting, points, read_layer, resolve
from fcpfl_app.errors import InputError, RunError
from fcpfl_app.federation import inputs, progress, run_folder
from fcpfl_app.files import absolute
from fcpfl_app.method import Catalogue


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
    places = {"manifest": str(absolute(manifest)) if manifest else "", "out": str(out)}
    config = resolve([*layers, {**places, "resume": resume, **(chosen or {})}], catalogue)
    if usual and not config.methods:
        config = resolve([config.values(), usual], catalogue)
    return run_folder.check(out, config.model_copy(update={"backbone": located(config.backbone)}))


def located(backbone: str) -> str:
    """Flower's processes have another working folder and home, so a path must be absolute."""
    folder = Path(backbone).expanduser()
    return str(folder.resolve()) if folder.is_dir() else backbone


def launch(config: Config, catalogue: Catalogue) -> None:
    began, folder = time.monotonic(), Path(config.out)
    print("Checking the manifest, the audio and the backbone", file=sys.stderr)
    configs = [point for _, point in points(config, catalogue)]
    sites = max(len(inputs.load(p, catalogue, simulated=True).site_names) for p in configs)
    gpus = max(map(_gpus, {point.device for point in configs}))
    advice = "Add --resume to carry on with the same settings, or choose a new --out for others."
    try:
        with run_folder.locked(folder, run_folder.LAUNCHER_LOCK):
            with run_folder.locked(folder):  # a plain `flwr run` holds only this one
                (folder / progress.FILE).unlink(missing_ok=True)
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
    display.show(run_folder.read_results(folder))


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
