"""DementiaBank's diagnoses, ages and sexes, wherever each corpus keeps them."""

import re
from collections.abc import Sequence
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.importers import finding
from fcpfl_app.corpus.importers.chat_file import Person
from fcpfl_app.corpus.manifest.cells import fold, trimmed
from fcpfl_app.corpus.manifest.tables import read_table

Sheet = dict[str, dict[str, str]]  # cells by folded id

_LABELS = {
    **dict.fromkeys(("control", "hc", "cc", "cn", "healthy", "0"), "control"),
    **dict.fromkeys(("mci", "mildcognitiveimpairment"), "mci"),
    **dict.fromkeys(("ad", "cd", "probablead", "possiblead", "1"), "ad"),
    **dict.fromkeys(("alzheimer", "alzheimers", "alzheimersdisease"), "ad"),
}
_COLUMNS = {
    **dict.fromkeys(("id", "speaker", "adressfname", "file"), "id"),
    **dict.fromkeys(("label", "dx", "diagnosis"), "diagnosis"),
    **dict.fromkeys(("gender", "sex"), "sex"),
    "age": "age",
    "mmse": "mmse",
}
_SEXES = {"male": "M", "m": "M", "female": "F", "f": "F"}


def label(diagnosis: str) -> str:
    """control, mci or ad. Any other diagnosis keeps its name."""
    return _LABELS.get(re.sub(r"[\W_]", "", fold(diagnosis)), fold(diagnosis))


def sheets(source: Path, labels: Path | None, ids: set[str], notes: list[str]) -> Sheet:
    """ADReSS's meta_data files, and then the user's own. `ids` are those of the transcripts."""
    beside = [path for path in finding.files(source, [".txt"]) if "meta_data" in path.name.lower()]
    read = [_read(path, ("id",)) for path in beside]
    if labels:
        read.append(own := _read(labels, ("id", "diagnosis")))
        unknown = sorted(set(own) - ids)
        if len(unknown) == len(own):
            raise InputError(
                f"No ID in {labels} is that of a transcript, such as {min(ids)}. Write each as "
                "in the file's name, with any leading zeros."
            )
        if unknown:
            notes.append(
                f"{len(unknown)} of the IDs in {labels} match no transcript, so their labels "
                f"were not used: {', '.join(unknown[:5])}."
            )
    found: Sheet = {}
    for sheet in read:
        for person, cells in sheet.items():
            found.setdefault(person, {}).update(cells)
    return found


def describe(path: Path, person: Person, listed: dict[str, str]) -> dict[str, str]:
    # Pitt's Dementia folder holds several diagnoses, so it says nothing.
    nearest = finding.folders_of(path)[:-3:-1]
    challenge = next((name for name in nearest if name in ("cc", "cd")), "")
    folder = next((name for name in nearest if name in ("control", "mci")), "")
    diagnosis = listed.get("diagnosis") or challenge or person.group or folder
    return {
        "label": label(diagnosis),
        "age": listed.get("age") or person.age,
        "sex": _SEXES.get(fold(listed.get("sex", ""))) or _SEXES.get(fold(person.sex), ""),
        "mmse": listed.get("mmse", ""),
    }


def _score(cells: Sequence[str]) -> int:
    return len({_COLUMNS.get(fold(cell)) for cell in cells} - {None})


def _read(path: Path, required: tuple[str, ...]) -> Sheet:
    table = read_table(path, _score)
    at: dict[str, int] = {}
    for i, name in enumerate(map(fold, table.header)):
        if name in _COLUMNS and (first := at.setdefault(_COLUMNS[name], i)) != i:
            raise InputError(
                f"{path} has {table.header[first].strip()!r} and {table.header[i].strip()!r}, and "
                f"either could be the {_COLUMNS[name]}. Remove or rename one."
            )
    if not set(required) <= set(at):
        raise InputError(
            f"{path} has the columns {table.header[:12]}. Name them as in ID;age;gender;Label."
        )
    table.check_widths()
    found: Sheet = {}
    for number, row in table.rows:
        cells = {name: trimmed(row[i]) for name, i in at.items()}
        person = re.sub(r"\.(cha|wav|mp3)$", "", fold(cells.pop("id")))
        cells = {name: cell for name, cell in cells.items() if cell not in ("", "NA")}
        if re.fullmatch(r"-?\d+", code := cells.get("diagnosis", "")) and code not in _LABELS:
            raise InputError(
                f"{path}, row {number}: the label is {code}, and only ADReSS's 0 and 1 are known. "
                "Write the diagnoses as words."
            )
        if found.setdefault(person, cells) != cells:
            raise InputError(f"{path}, row {number}: {person} is listed twice. Remove one row.")
    return found
