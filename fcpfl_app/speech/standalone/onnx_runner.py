"""Transcribe recordings with the ONNX model in this file's folder. It does not need fcpfl.

pip install onnxruntime soundfile soxr
python transcribe.py recording.wav
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

RATE = 16_000
LONGEST = 60 * RATE  # the graph takes more, but its memory grows with the square of the length


def pieces(wave: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """A long recording is cut at its quietest points, every 4 to 12 seconds."""
    is_long, width = len(wave) > LONGEST, RATE // 2
    while is_long and len(wave) > 16 * RATE:
        energy = np.cumsum(np.square(wave[4 * RATE : 12 * RATE], dtype=np.float64))
        cut = 4 * RATE + int(np.argmin(energy[width:] - energy[:-width])) + width // 2
        yield wave[:cut]
        wave = wave[cut:]
    yield wave


class Recogniser:
    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
        self.tokens = json.loads((folder / "tokens.json").read_bytes())["tokens"]

    def __call__(self, wave: NDArray[Any]) -> str:
        """The greedy transcript of 16 kHz mono samples."""
        words = []
        for piece in pieces(wave.astype(np.float32)):
            (logits,) = self.session.run(["logits"], {"audio": piece[None]})
            symbols = (symbol for symbol, _ in groupby(logits[0].argmax(axis=1)))
            words += "".join(self.tokens[symbol] for symbol in symbols).split()
        return " ".join(words)


if __name__ == "__main__":
    recogniser = Recogniser(Path(__file__).parent)
    for name in sys.argv[1:]:
        samples, rate = soundfile.read(name, dtype="float32", always_2d=True)
        mono = samples.mean(axis=1)
        print(recogniser(mono if rate == RATE else soxr.resample(mono, rate, RATE)))
