"""The choices that apply to every corpus: which rows, and their site, split and ids."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.importers.result import Entry, ImportResult
from fcpfl_app.corpus.manifest.cells import fold


def only(imported: ImportResult, column: str, values: Iterable[str]) -> None:
    wanted = set(map(fold, values))
    cells = [fold(entry.cells.get(column, "")) for entry in imported.kept]
    if not wanted or not cells:
        return
    there = ", ".join(sorted(set(cells) - {""})) or "none"
    if absent := sorted(wanted - set(cells)):
        message = f"No row has the {column} {', '.join(absent)}. The rows have: {there}."
        if len(absent) == len(wanted):
            raise InputError(f"{message} Choose among those.")
        imported.notes.append(message)
    imported.drop({i for i, cell in enumerate(cells) if cell not in wanted}, f"another {column}")


def last_visits(imported: ImportResult) -> None:
    if imported.kept and not any(entry.cells.get("visit") for entry in imported.kept):
        raise InputError(
            f"--last-visit finds no visit number in names such as {_stem(imported.kept[0])}. "
            "For names like P01_2, add --speaker prefix."
        )
    visits = [(e.cells["speaker"], int(e.cells.get("visit") or 0)) for e in imported.kept]
    last: dict[str, int] = defaultdict(int)
    for speaker, visit in visits:
        last[speaker] = max(last[speaker], visit)
    earlier = {i for i, (speaker, visit) in enumerate(visits) if visit < last[speaker]}
    imported.drop(earlier, "earlier visit")


def name(imported: ImportResult, site: str, split: str, prefix: str) -> None:
    """`split` is corpus, none, or the one to give every row."""
    given = {"site": site} | ({} if split == "corpus" else {"split": split.replace("none", "")})
    imported.kept = [
        replace(entry, cells=entry.cells | given | {"speaker": prefix + entry.cells["speaker"]})
        for entry in imported.kept
    ]


def _stem(entry: Entry) -> str:
    return Path(entry.audio or entry.where).stem
