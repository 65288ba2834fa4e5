"""Finding a corpus's files, and each transcript's recording."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import media

ONE_SPEAKER_EACH = (
    "Each recording counts as one speaker. If a person has several, say how to tell with "
    "--speaker, or they could be tested on after being trained on."
)
_PITT_TASKS = {"cookie", "fluency", "recall", "sentence"}


def files(source: Path, suffixes: Collection[str]) -> list[Path]:
    """Those at or under `source`, through links, without the `._` twins that macOS leaves."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Correct the path.")
    if not source.is_dir():
        return [source] if source.suffix.lower() in suffixes else []
    found, visited = [], set()
    for folder, folders, names in os.walk(source, onerror=_refuse, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(folder, name) for name in names if not name.startswith("._")]
    return sorted(path for path in found if path.name.lower().endswith(tuple(suffixes)))


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename} cannot be read ({error.strerror}). Change its permissions.")


def folders_of(path: Path) -> list[str]:
    return [part.lower() for part in path.absolute().parent.parts]


def prefix(path: Path) -> str:
    return re.split(r"[_\- ]", path.stem)[0] or path.stem


def speaker(rule: str, path: Path) -> str:
    return {"file": path.stem, "prefix": prefix(path), "folder": path.absolute().parent.name}[rule]


def recordings(source: Path, chosen: Path | None) -> list[Path]:
    place = chosen or (source if source.is_dir() else source.parent)
    return list(filter(media.is_recording, [place] if place.is_file() else files(place, [""])))


def best_versions(found: list[Path]) -> list[Path]:
    """One of each recording that a folder has in several formats."""
    worst_first = sorted(found, key=media.rank, reverse=True)
    return sorted({(file.parent, file.stem): file for file in worst_first}.values())


def pair(stems: Mapping[Path, str], audio: list[Path]) -> dict[Path, list[Path]]:
    """Each transcript's recordings: those of its stem whose folders are named most like its own.

    Pitt uses one stem for every task of a visit. So a recording goes only to the transcripts that
    fit it best, and a task whose audio was not downloaded gets none.
    """
    rivals, by_stem = defaultdict(list), defaultdict(list)
    for transcript, stem in stems.items():
        rivals[stem.lower()].append(transcript)
    for file in audio:
        by_stem[file.stem.lower()].append(file)
    found = {}
    for transcript, stem in stems.items():
        own = [
            file
            for file in by_stem[stem.lower()]
            if _likeness(transcript, file) == max(_likeness(t, file) for t in rivals[stem.lower()])
            and len(_task_of(transcript) | _task_of(file)) < 2
        ]
        ranks = [(_likeness(transcript, file), -media.rank(file)) for file in own]
        found[transcript] = [f for f, rank in zip(own, ranks, strict=True) if rank == max(ranks)]
    return found


def _task_of(path: Path) -> set[str]:
    return _PITT_TASKS.intersection(folders_of(path)[-1:])


def _likeness(transcript: Path, file: Path) -> tuple[bool, int]:
    ours, theirs = folders_of(transcript), folders_of(file)
    return ours == theirs, len(set(ours) & set(theirs))


def unpaired(stem: str, found: list[Path]) -> tuple[str, str]:
    """The reason and the cure, for a transcript that has no recording or several."""
    if found:
        return "several recordings", f"{found[0]} and {found[1]} both fit. Choose with --audio."
    return "no recording", f"No audio file is named {stem}. Give its folder with --audio."
