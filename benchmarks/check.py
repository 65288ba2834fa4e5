"""How `fcpfl check` grows with rows and with hours of audio: python benchmarks/check.py

It needs 0.7 GB of temporary disk space. Times are CPU times, so a busy machine matters less.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000
# Rows, and seconds in each. The first case is the cost of starting.
CASES = ((10, 1), (2_000, 1), (20_000, 1), (300, 6), (300, 60))


def write_corpus(folder: Path, rows: int, seconds: int) -> Path:
    random = np.random.default_rng(0)
    lines = ["audio,speaker,text"]
    for row in range(rows):
        noise = random.integers(-9000, 9000, seconds * RATE, np.int16)
        soundfile.write(folder / f"{row}.wav", noise, RATE)
        lines.append(f"{row}.wav,speaker{row % 100},please bring the red cup")
    manifest = folder / "manifest.csv"
    manifest.write_text("\n".join(lines), encoding="utf-8")
    return manifest


def measure(manifest: Path, rows: int) -> tuple[float, float]:
    """CPU seconds, and peak resident megabytes."""
    command = [str(Path(sys.executable).with_name("fcpfl")), "check", str(manifest), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(output)["usable"] != rows:
        sys.exit(f"The check of {rows} rows failed, or left some out.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print("| Rows | Hours | CPU seconds | Less the start | Peak MB |\n|---|---|---|---|---|")
    start = None
    for rows, seconds in CASES:
        with tempfile.TemporaryDirectory() as folder:
            manifest = write_corpus(Path(folder), rows, seconds)
            time, memory = min(measure(manifest, rows) for _ in range(2))
        start = time if start is None else start
        hours = rows * seconds / 3600
        print(f"| {rows:,} | {hours:.2f} | {time:.1f} | {time - start:.1f} | {memory:.0f} |")


if __name__ == "__main__":
    main()
