"""Training a random model of Parakeet's size on noise: python -m benchmarks.gpu

It downloads nothing, and prints each figure as it comes. On a CPU, give it a few --utterances.
"""

import argparse
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks import made_up
from benchmarks.isolation import on_speech
from benchmarks.tables import speed

_SECONDS, _TRAINER_BATCHES = 6, (16, 64)
_PAPER_SECONDS = 6 * 3600 * 10 * 10  # six hours of speech, in ten rounds of ten epochs


def lines(utterances: int, shape: dict[str, Any], folder: Path) -> Iterator[str]:
    rows = {("server", "train"): utterances} | {("a", s): 1 for s in ("train", "dev", "test")}
    keys = {
        "backbone": str(made_up.parakeet(folder / "backbone", shape)),
        "manifest": str(made_up.corpus(folder / "corpus", rows, _SECONDS)),
        "trim-silence": False,
    }

    def row(name: str, run: dict[str, Any]) -> str:
        card = f"{run['gpu_memory_gb']:.1f}" if "gpu_memory_gb" in run else "No GPU"
        return f"| {name} | {speed(run):.1f} | {run['memory_gb']:.1f} | {card} |"

    yield "| Recipe | Audio seconds a second | Memory, GB | GPU memory, GB |\n|---|---|---|---|"
    ours, peers = on_speech("contenders.product", keys, math.inf, 2), []
    yield row("fcpfl", ours)
    for batch in _TRAINER_BATCHES:
        peers.append(on_speech("peer.trainer", keys, math.inf, 2, batch))
        yield row(f"Trainer, batches of {batch}", peers[-1])
    yield (
        f"\nfcpfl has {speed(ours) / max(map(speed, peers)):.2f} times the Trainer's speed (target "
        f"2), and {ours['share_of_peak']:.0%} of the matrix-product peak. At that speed, one "
        f"worker would train the paper's run in {_PAPER_SECONDS / speed(ours) / 60:.0f} minutes "
        "(target 20). That is a projection, without scoring or exchanges."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, default=720, help="as one of the paper's sites")
    options = parser.parse_args()
    print(f"On {torch.cuda.get_device_name() if torch.cuda.is_available() else 'the CPU'}\n")
    with tempfile.TemporaryDirectory() as name:
        os.environ["FCPFL_CACHE"] = str(Path(name, "cache"))
        for line in lines(options.utterances, {}, Path(name)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
