"""What joining utterances into one recording costs, and how well confidences rank the words.

    python -m benchmarks.joined MODEL MANIFEST.csv [--split dev] [--every 2] [--joined 0]

Each speaker's utterances are joined end to end, with no silence added.
"""

import argparse
from pathlib import Path

import jiwer
import numpy as np
from sklearn.metrics import roc_auc_score

from fcpfl_app import Model, load
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.corpus.text import scoring_text
from fcpfl_app.metrics.alignment import align
from fcpfl_app.metrics.counts import Scored
from fcpfl_app.recognition import pauses

Speech = list[list[tuple[Floats, str]]]  # by speaker


def measure(model: Model, speech: Speech, size: int) -> str:
    said, heard, right, confidences = [], [], [], []
    for own in speech:
        for first in range(0, len(own), size):
            waves, texts = zip(*own[first : first + size], strict=True)
            found = model.transcribe(np.concatenate(waves), audio.RATE)
            said.append(scoring_text(" ".join(texts), "en"))
            heard.append(scoring_text(found.text, "en"))
            pairs = [pair for pair in align(Scored("", said[-1], heard[-1])) if pair.written]
            if len(pairs) == len(found.words):
                right += [pair.kind == "equal" for pair in pairs]
                confidences += [word.confidence for word in found.words]
    words = sum(len(text.split()) for text in said)
    ranking = roc_auc_score(right, confidences)
    return f"WER {jiwer.wer(said, heard):.3f} on {words} words, AUC of confidence {ranking:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth row")
    parser.add_argument("--size", type=int, action="append", help="utterances in a recording")
    parser.add_argument("--joined", type=float, action="append", help="the most seconds in a piece")
    parser.add_argument("--decoder", default="greedy")
    arguments = parser.parse_args()
    rows = [row for row in read_manifest(arguments.manifest) if row.split == arguments.split]
    speech = [
        [(audio.read(row.audio, row.start, row.end), row.text) for row in own]
        for own in grouped(rows[:: arguments.every], lambda row: row.speaker)
    ]
    whole, cut = (
        load(arguments.model, vad=vad, decoder=arguments.decoder) for vad in (False, True)
    )
    for size in arguments.size or (1, 4):
        print(f"{size} at a time, --no-vad: {measure(whole, speech, size)}", flush=True)
        for seconds in arguments.joined or [pauses.JOINED_SECONDS]:
            pauses.JOINED_SECONDS = seconds
            print(f"{size} at a time, {seconds:g} s: {measure(cut, speech, size)}", flush=True)


if __name__ == "__main__":
    main()
