"""Training a random model of data2vec-large's size on noise: python -m benchmarks.large

It downloads nothing, and is meant for a GPU. On a CPU, give it a few --utterances.
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch

from benchmarks import made_up
from benchmarks.isolation import on_speech


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, default=400, help="of about 6 s each")
    parser.add_argument("--batch-seconds", type=float, default=32, help="as the Trainer's four")
    options = parser.parse_args()
    rows = {("server", "train"): options.utterances}
    rows |= {("a", split): 1 for split in ("train", "dev", "test")}
    print(f"On {torch.cuda.get_device_name() if torch.cuda.is_available() else 'the CPU'}\n")
    print("| Recipe | Audio seconds a second | Memory, GB | GPU memory, GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["FCPFL_CACHE"] = str(folder / "cache")
        backbone = made_up.backbone(folder / "backbone", "data2vec-audio", made_up.LARGE)
        manifest = made_up.corpus(folder / "corpus", rows, 6)
        keys = {"manifest": str(manifest), "backbone": str(backbone)}
        keys |= {"batch-seconds": options.batch_seconds}
        for recipe in ("plain", "trainer", "product"):
            found = on_speech(f"contenders.{recipe}", keys, 1)
            card = f"{found['gpu_memory_gb']:.1f}" if "gpu_memory_gb" in found else "No GPU"
            speed = found["audio"] / found["seconds"]
            print(f"| {recipe} | {speed:.1f} | {found['memory_gb']:.1f} | {card} |", flush=True)


if __name__ == "__main__":
    main()
