"""Write the manifests of the published figures, from a copy of speechocean762.

The corpus (Zhang et al., Interspeech 2021; CC BY 4.0) is at https://www.openslr.org/101 and
https://github.com/jimbozhang/speechocean762. This script downloads nothing and copies no audio.
The figures were measured on an Opus re-encoding, so the corpus's own WAV files will not give
exactly the same errors.

    python scripts/accented_manifest.py speechocean762 --out accented
"""

import argparse
import csv
import io
import os
import random
from collections import defaultdict
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.corpus.importers import kaldi
from fcpfl_app.corpus.importers.result import Entry
from fcpfl_app.corpus.manifest import SERVER

SEED = 7
UTTERANCES, SMALL_UTTERANCES = 20, 10  # of each speaker
# Each site's ages, and how many speakers of the corpus's training part have them.
SITES = {"children": (range(10), 36), "youth": (range(10, 20), 26), "adults": (range(20, 100), 63)}
# How many speakers each age group gives to each use, and how many of those are in small.csv.
USES = {SERVER: (4, 2), "train": (10, 3), "test": (8, 2), "dev": (4, 1)}
COLUMNS = ("audio", "speaker", "text", "site", "split", "age", "sex")
_CURE = "Unpack the whole of speechocean762 again."


def build(download: Path, out: Path) -> dict[Path, int]:
    """Write manifest.csv and small.csv.

    Args:
        download: The unpacked corpus, which holds the folders `train` and `WAVE`.
        out: The folder for the manifests. Their audio paths are relative to it.

    Returns:
        Each manifest's path, with its number of rows.

    Raises:
        InputError: The corpus is incomplete, or a manifest exists already.
        OSError: `out` cannot be written.
    """
    full: list[list[str]] = []
    small: list[list[str]] = []
    manifests = {out / "manifest.csv": full, out / "small.csv": small}
    for path in manifests:
        if path.exists():
            raise InputError(f"{path} already exists. Remove it, or choose another folder.")
    speakers = _speakers(download)
    for speaker, (site, split, in_small) in sorted(_choose(speakers, download).items()):
        rows = [_row(entry, site, split, out) for entry in speakers[speaker]]
        full += rows
        small += rows[:SMALL_UTTERANCES] if in_small else []
    for path, rows in manifests.items():
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([COLUMNS, *rows])
        write_atomically(path, text.getvalue())
    return {path: len(rows) for path, rows in manifests.items()}


def _speakers(download: Path) -> dict[str, list[Entry]]:
    if not (download / "train").is_dir():
        raise InputError(f"{download} has no folder named train. Give the one that holds WAVE.")
    found = kaldi.gather(download / "train", download)
    if found.left_out:
        raise InputError(f"{found.left_out[0].where}: {found.left_out[0].reason}. {_CURE}")
    speakers = defaultdict(list)
    for entry in sorted(found.kept, key=lambda entry: Path(str(entry.audio))):
        speakers[entry.cells["speaker"]].append(entry)
    for speaker, entries in speakers.items():
        if len(entries) != UTTERANCES or not entries[0].cells["age"].isdecimal():
            raise InputError(
                f"{download / 'train'} does not give speaker {speaker} an age and {UTTERANCES} "
                f"utterances. {_CURE}"
            )
    return speakers


def _choose(speakers: dict[str, list[Entry]], download: Path) -> dict[str, tuple[str, str, bool]]:
    """The chosen speakers, each with a site, a split and whether small.csv has them too."""
    generator, chosen = random.Random(SEED), {}
    for site, (ages, expected) in SITES.items():
        group = sorted(name for name, own in speakers.items() if int(own[0].cells["age"]) in ages)
        if len(group) != expected:  # the shuffle would pick other speakers
            raise InputError(
                f"{download / 'train'} has {len(group)} speakers aged {ages[0]} to {ages[-1]}, "
                f"and the figures were measured on a corpus with {expected}. {_CURE}"
            )
        generator.shuffle(group)
        for use, (count, small_count) in USES.items():
            place = (SERVER, "train") if use == SERVER else (site, use)
            for index in range(count):
                chosen[group.pop(0)] = (*place, index < small_count)
    return chosen


def _row(entry: Entry, site: str, split: str, out: Path) -> list[str]:
    audio = Path(os.path.relpath(Path(str(entry.audio)).resolve(), out.resolve())).as_posix()
    own = {"audio": audio, "speaker": f"spk{entry.cells['speaker']}", "site": site, "split": split}
    return [(entry.cells | own)[column] for column in COLUMNS]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("download", type=Path, help="the folder that holds train and WAVE")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the manifests")
    arguments = parser.parse_args()
    try:
        written = build(arguments.download, arguments.out)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    except OSError as error:
        parser.exit(2, f"Error: {arguments.out} cannot be written ({error.strerror}).\n")
    for path, count in written.items():
        print(f"Wrote {count:,} rows to {path}.")


if __name__ == "__main__":
    main()
