"""TORGO: SPEAKER/SessionN/{prompts,wav_headMic,wav_arrayMic}/NNNN."""

import re
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import marks, textfile
from fcpfl_app.corpus.importers import finding
from fcpfl_app.corpus.importers.result import ImportResult

_PLACE = re.compile(r"/([FM]C?\d\d)/(Session[^/]*)/wav_(head|array)Mic/[^/]+$", re.IGNORECASE)
_SEVERITIES = {
    **dict.fromkeys(("F01", "M01", "M02", "M04"), "severe"),
    "M05": "moderate",
    **dict.fromkeys(("F03", "F04", "M03"), "mild"),
}


def gather(source: Path) -> ImportResult:
    imported = ImportResult()
    for file in finding.best_versions(finding.recordings(source, source)):
        if not (place := _PLACE.search(file.absolute().as_posix())):
            imported.leave(
                file, "outside the layout", "It is not in a session's microphone folder."
            )
            continue
        text, reason = _prompt(file.parent.parent / "prompts" / f"{file.stem}.txt")
        if reason:
            imported.leave(file, reason)
            continue
        speaker, control = place[1].upper(), "C" in place[1].upper()
        imported.keep(
            file,
            file,
            speaker=speaker,
            text=text,
            label="control" if control else "dysarthric",
            take=f"{place[2]}/{file.stem}",  # the numbers start again in each session
            microphone=place[3].lower(),
            severity="control" if control else _SEVERITIES.get(speaker, ""),
            sex=speaker[0],
        )
    if not imported.kept and all(left.reason == "outside the layout" for left in imported.left_out):
        raise InputError(
            f"{source} holds no TORGO recordings. Give the folder that holds F01, M01 and so on, "
            "each with files such as Session1/wav_headMic/0001.wav."
        )
    return imported


def _prompt(path: Path) -> tuple[str, str]:
    """The words, or else why there are none."""
    if not path.is_file():
        return "", "no prompt"
    # The prompts are ASCII, so any other byte is as stray as a control character.
    raw = re.sub(rb"[^\t\n\r -~]", b"", textfile.read_bytes(path))
    prompt = " ".join(raw.decode().split())
    # Square brackets hold what the speaker was told to do, and are not always closed.
    words = " ".join(re.sub(r"\[[^\]]*\]?", " ", prompt).split())
    if re.search(r"\.jpe?g\b", prompt, re.IGNORECASE):
        return "", "picture description"
    if re.search(r"\bxxx\b", words, re.IGNORECASE):
        return "", "marked xxx"
    if words and marks.hide_words(prompt):
        return "", "unintelligible"
    if not (words := marks.without(words)):
        return "", "instruction" if "[" in prompt else "blank prompt"
    return words, ""
