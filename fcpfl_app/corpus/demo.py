"""The demo corpus: synthetic speech, made on first use. It imitates no patient."""

import csv
import io
import itertools
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock

from fcpfl_app.base import seeds
from fcpfl_app.base.files import absolute, atomic_folder, cache_root
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.synthesis import Speaker, Synthesiser

_VERSION = 1
_SEVERITIES = {"mild": 0.45, "moderate": 0.7, "severe": 0.95}
# For each speaker of a site: the split, and how many sentences they say.
_CLINIC = (("train", 6), ("train", 6), ("dev", 2), ("test", 4), ("test", 4))
_OPENINGS = (
    "please bring", "she took", "we need", "he dropped", "they sold", "I cannot find",
    "could you pass", "my sister kept", "the doctor wants", "nobody saw", "father carried",
)  # fmt: skip
_THINGS = (
    "the red cup", "a clean shirt", "three tickets", "the small key", "some fresh fruit",
    "the kitchen clock", "a short letter", "the black coat", "six pictures", "her glasses",
    "the paper box", "a thick carpet", "the cold coffee",
)  # fmt: skip
_ENDINGS = ("today", "at breakfast", "last week", "this morning", "after church", "for the trip")


def or_demo(manifest: str) -> Path:
    return absolute(Path(manifest)) if manifest else demo_manifest()


def demo_manifest() -> Path:
    folder = cache_root() / f"synthetic-demo-{_VERSION}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic_folder(folder) as new:
                _write_corpus(new)
    return folder / "manifest.csv"


def _people() -> list[tuple[str, str, str, int]]:
    """Each speaker's site, split, severity and number of sentences."""
    people = [(SERVER, "train", severity, 5) for severity in _SEVERITIES for _ in range(2)]
    for severity in _SEVERITIES:
        people += [(f"synthetic-{severity}", split, severity, count) for split, count in _CLINIC]
    return people


def _write_corpus(folder: Path) -> None:
    synthesiser = Synthesiser()
    random = np.random.default_rng(seeds.derive("demo", _VERSION))
    every = [" ".join(parts) for parts in itertools.product(_OPENINGS, _THINGS, _ENDINGS)]
    sentences = iter(random.permutation(every).tolist())  # no sentence is said twice
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["audio", "speaker", "text", "site", "split", "severity", "synthetic"])
    for number, (site, split, severity, count) in enumerate(_people()):
        name = f"synthetic-{number + 1:02}"
        impairment = _SEVERITIES[severity] + random.uniform(-0.05, 0.05)
        speaker = Speaker(number, pitch=random.uniform(0.9, 1.12), impairment=impairment)
        for take, text in enumerate(itertools.islice(sentences, count), 1):
            file = f"{name}-{take}.flac"
            soundfile.write(folder / file, synthesiser.say(text, speaker, random), RATE)
            writer.writerow([file, name, text, site, split, severity, "yes"])
    (folder / "manifest.csv").write_text(table.getvalue(), encoding="utf-8", newline="")
