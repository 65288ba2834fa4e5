"""Checks the inputs, runs the Flower app, and reports how it went."""

import shutil
import tempfile
import time
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.writable import check_cache
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import downloads, progress, run_folder
from fcpfl_app.corpus import manifest
from fcpfl_app.launch import preflight, remote
from fcpfl_app.launch.cluster import Cluster
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.launch.simulation import Poll, environment, simulation
from fcpfl_app.launch.workers import Computer, Workers
from fcpfl_app.recognition.method import Catalogue

_FULL_DISK_BYTES = 1e6
_POLL_SECONDS, _REPEAT_SECONDS = 0.5, 5
_RESUME = "Add --resume to carry on with the same settings, or choose a new --out for others."


def _note(report: ProgressCallback, text: str) -> None:
    report(ProgressEvent("note", text))


def _warn_of_manifest(config: Config, report: ProgressCallback) -> None:
    for warning in manifest.read(Path(config.manifest), config.task, labelled=False).warnings:
        report(ProgressEvent("note", f"Warning: {warning}"))


def launch(
    config: Config,
    catalogue: Catalogue,
    superlink: str | None,
    report: ProgressCallback,
    ray_cluster: str | None = None,
) -> None:
    """Returns once the run has finished. Any exception, the callback's too, stops the run."""
    folder = Path(config.out)
    if superlink and ray_cluster:
        raise InputError("--superlink runs on real sites, and --ray-cluster simulates. Keep one.")
    link = remote.connection(superlink) if superlink else None
    cluster = Cluster.at(ray_cluster) if ray_cluster else None
    report(ProgressEvent("note", "Checking the settings and the data"))
    if reads_speech := link is None or config.task == "asr":
        check_cache()
    ready = preflight.check(config, catalogue, link is None, partial(_note, report))
    config = ready.config
    if config.manifest and reads_speech:
        _warn_of_manifest(config, report)
    try:
        with run_folder.locked(folder, run_folder.LAUNCHER_LOCK):
            with run_folder.locked(folder):  # a plain `flwr run` holds only this one
                (folder / progress.FILE).unlink(missing_ok=True)
                run_folder.remove_partial_files(folder)
                if ready.chosen:
                    ready.chosen.save(folder)
                elif not (folder / run_folder.CONFIG).exists():  # from an attempt that failed
                    (folder / run_folder.CHOICE).unlink(missing_ok=True)
            flower: AbstractContextManager[Poll]
            if link:
                flower = remote.running(config, link)
            else:
                flower = simulation(config, _workers(ready, cluster, report), cluster)
            with flower as poll:
                status, ending = _follow(folder, poll, report)
    except KeyboardInterrupt:
        report(ProgressEvent("note", f"Stopped. {_RESUME}"))
        raise
    # `flwr run` exits 0 when the ServerApp fails, so only the app's own word counts.
    if status.finished:
        return
    if status.error and status.bad_input:
        raise InputError(status.error)
    full = shutil.disk_usage(folder).free < _FULL_DISK_BYTES
    if reason := status.error or (run_folder.DISK_FULL if full else None):
        raise RunError(f"{reason} See {folder / run_folder.LOG}. {_RESUME}")
    raise RunError(f"{ending} The details are in {folder / run_folder.LOG}.")


def _workers(ready: preflight.Ready, cluster: Cluster | None, report: ProgressCallback) -> Workers:
    config, here = ready.config, ready.machine
    if cluster is None:
        computers = [Computer.this(len(here.cards), ready.workers_that_fit(here))]
    else:
        needed = [*map(Path, filter(None, [config.manifest])), *ready.files]
        device = config.device if ready.models else "cpu"
        with tempfile.TemporaryDirectory() as work:
            found = cluster.members(environment(Path(work)), Path(config.out), needed, device)
        computers = [
            Computer(own.cores, len(own.machine.cards), ready.workers_that_fit(own.machine))
            for own in found
        ]
        _note(report, f"The sites run on {len(found)} of the Ray cluster's machines.")
    return Workers.on(computers, ready.sites, small_models=config.task == "screening")


def _follow(
    folder: Path, poll: Poll, report: ProgressCallback
) -> tuple[progress.Status, str | None]:
    """Report progress until the run ends. It returns the last status, and how Flower ended."""
    told, activity, told_at = 0, "", 0.0
    while True:
        ending = poll()  # before reading, so that the last status is not missed
        status = progress.read_status(folder)
        for line in status.lines[told:]:
            report(ProgressEvent("note", line))
        told = len(status.lines)
        if ending or status.finished:
            return status, ending
        downloads.serve(folder, partial(_note, report))
        if status.activity != activity or time.monotonic() - told_at > _REPEAT_SECONDS:
            left = None if status.ends_at is None else max(0.0, status.ends_at - time.time())
            report(ProgressEvent("step", status.activity, left))
            activity, told_at = status.activity, time.monotonic()
        time.sleep(_POLL_SECONDS)
