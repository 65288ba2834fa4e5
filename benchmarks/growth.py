"""How a whole `fcpfl train` grows with the audio, the sites and clusters, and masks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks import made_up
from benchmarks.isolation import peak_bytes
from fcpfl_app.config.presets import FORMAT_1
from fcpfl_app.corpus import demo

_SECONDS = 3
SITES, CLUSTERS = 30, 9


def with_files(sites: int, files: int) -> dict[str, Any]:
    """Under masks. The backbone is small, so that what grows with the study stands out."""
    tenth, rows = files // sites // 10, {}
    for site in range(sites):
        name, held_out = f"site{site}", {"dev": tenth, "test": tenth}
        rows |= {(name, split): count for split, count in held_out.items()}
        rows[name, "train"] = files // sites - 2 * tenth
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        backbone = made_up.backbone(folder / "backbone", "wav2vec2", made_up.SMALL)
        settings = {"backbone": backbone, "clusters": 3, "secure-aggregation": True}
        settings |= {"cluster-search": "short", "plus-features": "timbre"}
        manifest = made_up.corpus(folder / "corpus", rows, _SECONDS)
        figures = _train(manifest, "fcpfl-plus", settings, folder)
    return figures | {"minutes_of_audio": files * _SECONDS / 60}


def with_sites() -> dict[str, Any]:
    """The size of wav2vec2-base and of its adapters, which are all in one layer here.

    The threshold puts every utterance in every cluster, so each site trains all the models.
    """
    rows = {("server", "train"): 60}
    for site in range(SITES):
        rows |= {(f"site{site}", "train"): 1, (f"site{site}", "test"): 1}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {
            "backbone": made_up.backbone(folder / "backbone", "wav2vec2", {}),
            "frozen-layers": 11,
            "lora-rank": 12 * 16,
            "features": "mfcc",
            "clusters": CLUSTERS,
            "membership-threshold": 1e-300,
        }
        return _train(made_up.corpus(folder / "corpus", rows, 1), "fcpfl", settings, folder)


def with_masks(manifest: str, masked: bool) -> dict[str, Any]:
    """One round of the paper's method on wav2vec2. Without a manifest it takes the demo corpus."""
    with tempfile.TemporaryDirectory() as name:
        settings = {"clusters": 3, "secure-aggregation": masked}
        return _train(demo.or_demo(manifest), "fcpfl", settings, Path(name))


def _train(manifest: Path, method: str, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    run = folder / "run"
    command = [str(Path(sys.executable).with_name("fcpfl")), "train", str(manifest)]
    command += ["--out", str(run), "--method", method]
    command += [f"--set={key}={value}" for key, value in {**FORMAT_1, **settings}.items()]
    environment = {**os.environ, "FCPFL_CACHE": str(run.with_name("cache"))}
    began, everything, coordinator = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as log:
        with psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT) as child:
            while child.poll() is None:
                together, own = _memory(child)
                everything, coordinator = max(everything, together), max(coordinator, own)
                time.sleep(1)
        if child.returncode or not coordinator:
            log.seek(0)
            raise SystemExit(f"The run failed, or its coordinator was not found.\n{log.read()}")
    results = json.loads((run / "results.json").read_text())
    entry = results["methods"][method]
    return {
        "seconds": time.perf_counter() - began,
        "memory_gb": everything / 1e9,
        "coordinator_gb": coordinator / 1e9,
        "received_gb": entry["bytes_up"] / 1e9,
        "sent_gb": entry["bytes_down"] / 1e9,
        "exchanges": results["protocol"]["exchanges"],
        "wer": entry["wer"],
    }


def _memory(root: psutil.Process) -> tuple[int, int]:
    """All the processes' proportional size now, and the coordinator's resident peak so far."""
    together = coordinator = 0
    with suppress(psutil.NoSuchProcess):
        for process in root.children(recursive=True):
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                together += process.memory_full_info().pss
                if any(word.endswith("flwr-simulation") for word in process.cmdline()[:2]):
                    coordinator = max(coordinator, peak_bytes(process.pid))
    return together, coordinator
