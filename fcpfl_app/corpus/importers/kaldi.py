"""A Kaldi data directory: wav.scp, text and utt2spk, with or without segments."""

import re
from pathlib import Path
from typing import NamedTuple

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import marks, textfile
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest import paths
from fcpfl_app.corpus.manifest.cells import number


class _Line(NamedTuple):
    where: str
    value: str


def gather(source: Path, audio: Path | None) -> ImportResult:
    for name in ("wav.scp", "text", "utt2spk"):
        if not (source / name).is_file():
            raise InputError(
                f"{source} has no {name}. Give a Kaldi data directory, with wav.scp, text and "
                "utt2spk."
            )
    scp, texts, speakers, segments, sexes, ages = (
        _read(source / name)
        for name in ("wav.scp", "text", "utt2spk", "segments", "spk2gender", "spk2age")
    )
    files, imported = _files(source, audio, scp), ImportResult()
    for utterance, line in {**texts, **(segments or scp)}.items():
        recording, start, end = _segment(line) if utterance in segments else (utterance, 0.0, -1.0)
        typed = texts[utterance].value if utterance in texts else ""
        if recording not in scp or (segments and utterance not in segments):
            imported.leave(line.where, "no recording", f"No line gives the audio of {utterance}.")
        elif recording not in files:
            detail = "It is never run. Convert the audio, and put the file's path in wav.scp."
            imported.leave(scp[recording].where, "command or archive", detail)
        elif marks.hide_words(typed):
            imported.leave(texts[utterance].where, "unintelligible")
        elif not marks.without(typed):
            imported.leave(line.where, "no text", f"The text file has no words for {utterance}.")
        elif not (speaker := speakers[utterance].value if utterance in speakers else ""):
            imported.leave(line.where, "no speaker", f"Add {utterance} to utt2spk.")
        else:
            file = files[recording]
            imported.keep(
                line.where,
                file,
                [(start, end if end != -1 else _length(imported, file))] if segments else [],
                speaker=speaker,
                text=marks.without(typed),
                sex=sexes[speaker].value.upper() if speaker in sexes else "",
                age=ages[speaker].value if speaker in ages else "",
            )
    return imported


def _read(path: Path) -> dict[str, _Line]:
    found: dict[str, _Line] = {}
    for n, line in enumerate(textfile.read_lines(path) if path.exists() else [], 1):
        if line.strip():
            key, *rest = line.split(maxsplit=1)
            if key in found:
                raise InputError(f"{path}, line {n}: {key} is given a second time. Remove one.")
            found[key] = _Line(f"{path}, line {n}", "".join(rest).strip())
    return found


def _segment(line: _Line) -> tuple[str, float, float]:
    try:
        recording, start, end = line.value.split()
        return recording, number(start), number(end)
    except ValueError as error:
        raise InputError(
            f"{line.where}: not a segment. Write the utterance, the recording, the start and the "
            "end, with no channel."
        ) from error


def _length(imported: ImportResult, file: Path) -> float:
    try:
        return imported.length(file)
    except AudioError:
        return 0.0  # `keep` meets the same error, and reports it


def _files(source: Path, audio: Path | None, scp: dict[str, _Line]) -> dict[str, Path]:
    """Paths are relative to wherever Kaldi was run, so take the folder in which most are found."""
    plain = {
        key: line.value
        for key, line in scp.items()
        if "|" not in line.value and not re.search(r"\.ark(:\d+)?$", line.value)
    }
    here = source.resolve()
    bases = [audio] if audio else [here, *here.parents[:3], Path.cwd()]
    sample = list(plain.values())[:: len(plain) // 50 + 1]
    base = max(bases, key=lambda folder: sum(map(paths.is_file, paths.locate(folder, sample))))
    return dict(zip(plain, paths.locate(base, list(plain.values())), strict=True))
