"""A Kaldi data directory: wav.scp, text and utt2spk, with or without segments."""

from pathlib import Path
from typing import NamedTuple

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import marks, textfile
from fcpfl_app.corpus.audio import channel_count
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.importers import wav_scp
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest import channels, paths
from fcpfl_app.corpus.manifest.cells import number, trimmed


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
    sides = _read(source / "reco2file_and_channel")
    named = {key: found for key, line in scp.items() if (found := wav_scp.parse(line.value))}
    files, imported = _files(source, audio, named), ImportResult()
    for utterance, line in {**texts, **(segments or scp)}.items():
        whole = (utterance, 0.0, -1.0, None)
        recording, start, end, channel = _segment(line) if utterance in segments else whole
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
            # After a command has taken one channel, a segment can only mean that one.
            channel = named[recording].channel or channel or _side(sides.get(recording), file)
            imported.keep(
                line.where,
                file,
                [(start, end if end != -1 else _length(imported, file))] if segments else [],
                speaker=speaker,
                channel=str(channel or ""),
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
            found[key] = _Line(f"{path}, line {n}", trimmed("".join(rest)))
    return found


def _segment(line: _Line) -> tuple[str, float, float, int | None]:
    """The channel is counted from 1, though Kaldi counts it from 0."""
    try:
        recording, start, end, *rest = line.value.split()
        (name,) = rest or ["-1"]
        channel = None if name == "-1" else channels.named(name, from_zero=True)
        if channel == channels.UNKNOWN:
            raise ValueError(name)
        return recording, number(start), number(end), channel
    except ValueError as error:
        raise InputError(
            f"{line.where}: not a segment. Write the utterance, the recording, the start and the "
            "end, and then the channel if there is one: 0 or A for the left, 1 or B for the right."
        ) from error


def _side(line: _Line | None, file: Path) -> int | None:
    """By reco2file_and_channel, unless the file is that side already."""
    if line is None:
        return None
    try:
        if channel_count(file) == 1:
            return None
    except AudioError:
        return None  # `keep` meets the same error, and reports it
    if not (channel := channels.named("".join(line.value.split()[1:]))):
        raise InputError(f"{line.where}: it names no channel. End the line with A or B.")
    return channel


def _length(imported: ImportResult, file: Path) -> float:
    try:
        return imported.length(file)
    except AudioError:
        return 0.0  # `keep` meets the same error, and reports it


def _files(source: Path, audio: Path | None, named: dict[str, wav_scp.Audio]) -> dict[str, Path]:
    """Paths are relative to wherever Kaldi was run, so take the folder in which most are found."""
    plain = {key: entry.path for key, entry in named.items()}
    here = source.resolve()
    bases = [audio] if audio else [here, *here.parents[:3], Path.cwd()]
    sample = list(plain.values())[:: len(plain) // 50 + 1]
    base = max(bases, key=lambda folder: sum(map(paths.is_file, paths.locate(folder, sample))))
    found = zip(plain, paths.locate(base, list(plain.values())), strict=True)
    return {key: file for key, file in found if not named[key].piped or paths.is_file(file)}
