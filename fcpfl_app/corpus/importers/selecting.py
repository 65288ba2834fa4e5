"""The choices that apply to every corpus: which rows, and their site, split and ids."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from fcpfl_app.corpus.cells import fold
from fcpfl_app.corpus.importers.harvest import Harvest
from fcpfl_app.errors import InputError


def only(harvest: Harvest, column: str, values: Iterable[str]) -> None:
    wanted = set(map(fold, values))
    cells = [fold(entry.cells.get(column, "")) for entry in harvest.kept]
    if not wanted or not cells:
        return
    there = ", ".join(sorted(set(cells) - {""})) or "none"
    if absent := sorted(wanted - set(cells)):
        message = f"No row has the {column} {', '.join(absent)}. The rows have: {there}."
        if len(absent) == len(wanted):
            raise InputError(f"{message} Choose among those.")
        harvest.notes.append(message)
    harvest.drop({i for i, cell in enumerate(cells) if cell not in wanted}, f"another {column}")


def last_visits(harvest: Harvest) -> None:
    if harvest.kept and not any(entry.cells.get("visit") for entry in harvest.kept):
        raise InputError(
            f"--last-visit finds no visit number in names such as {harvest.kept[0].audio.stem}. "
            "For names like P01_2, add --speaker prefix."
        )
    visits = [(e.cells["speaker"], int(e.cells.get("visit") or 0)) for e in harvest.kept]
    last: dict[str, int] = defaultdict(int)
    for speaker, visit in visits:
        last[speaker] = max(last[speaker], visit)
    earlier = {i for i, (speaker, visit) in enumerate(visits) if visit < last[speaker]}
    harvest.drop(earlier, "earlier visit")


def name(harvest: Harvest, site: str, split: str, prefix: str) -> None:
    """`split` is corpus, none, or the one to give every row."""
    given = {"site": site} | ({} if split == "corpus" else {"split": split.replace("none", "")})
    harvest.kept = [
        replace(entry, cells=entry.cells | given | {"speaker": prefix + entry.cells["speaker"]})
        for entry in harvest.kept
    ]
