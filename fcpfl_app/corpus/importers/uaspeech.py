"""UASpeech: SPEAKER_BLOCK_WORD_MICROPHONE.wav, with the words in MLF files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import marks, textfile
from fcpfl_app.corpus.importers import finding
from fcpfl_app.corpus.importers.result import ImportResult

_NAME = re.compile(r"(?P<speaker>C?[FM]\d+)_(?P<take>(?P<block>B\d)_[A-Z]+\d*)_(?P<mic>M\d+)")


def gather(source: Path, audio: Path | None) -> ImportResult:
    imported, words = ImportResult(), _words(source)
    seen: dict[str, Path] = {}
    for file in finding.best_versions(finding.recordings(source, audio)):
        if not (name := _NAME.fullmatch(file.stem.upper())):
            imported.leave(file, "outside the layout", "It is not named like M16_B3_UW100_M8.wav.")
            continue
        if (other := seen.setdefault(name[0], file)) != file:
            raise InputError(
                f"{other} and {file} are versions of one recording. Choose one version's folder "
                "with --audio."
            )
        speaker, take = name["speaker"], name["take"]
        # Everyone reads one list, but a UW code means another word in each block.
        found = words.get(name[0]) or words.get(f"{speaker}_{take}") or words.get(take) or set()
        if len(found) != 1:
            detail = f"The MLF files give {sorted(found) or 'nothing'} for {take}."
            imported.leave(file, "conflicting words" if found else "no text", detail)
            continue
        if marks.hide_words(min(found)):
            imported.leave(file, "unintelligible")
            continue
        imported.keep(
            file,
            file,
            speaker=speaker,
            text=min(found),
            label="control" if speaker[0] == "C" else "dysarthric",
            split="test" if name["block"] == "B2" else "train",
            take=take,
            block=name["block"],
            microphone=name["mic"],
            sex=speaker.lstrip("C")[0],
        )
    return imported


def _words(source: Path) -> dict[str, set[str]]:
    """By file name, by speaker and take, and by take alone."""
    paths = finding.files(source, [".mlf"])
    paths = [path for path in paths if "word" in path.stem.lower()] or paths
    if not paths:
        raise InputError(f"{source} holds no .mlf files. Give the folder that holds audio and mlf.")
    words = defaultdict(set)
    for path in paths:
        for stem, text in _entries(path):
            if text and (name := _NAME.fullmatch(stem.upper())):
                for key in (name[0], f"{name['speaker']}_{name['take']}", name["take"]):
                    words[key].add(text)
    return dict(words)


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    stem = ""
    words: list[str] = []
    for line in [*map(str.strip, textfile.read_lines(path)), "."]:
        label = re.fullmatch(r'"(?:.*[/\\])?(.*)\.(?:lab|rec)"', line)
        if label or line == ".":
            text = " ".join(words)
            yield stem, text if marks.hide_words(text) else marks.without(text)
            stem, words = label[1] if label else "", []
        elif line:
            timed = re.match(r"\d+\s+\d+\s+(\S+)", line)
            words.append(timed[1] if timed else line)
