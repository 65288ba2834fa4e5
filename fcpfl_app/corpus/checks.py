"""What a study needs of its rows as a whole. Training and `fcpfl check` both ask."""

from pathlib import Path

from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.usable import CheckedRows

MOST_LABELS = 20


def at_sites(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.site != SERVER]


def check_splits(path: Path, rows: list[Row], cure: str = "or add speakers") -> None:
    for split in ("train", "test"):
        if not any(row.split == split for row in at_sites(rows)):
            raise InputError(
                f"{path} leaves the sites with no {split} rows. Mark some as {split}, {cure}."
            )


def check_recognition(rows: list[Row], groupings: list[Grouping]) -> None:
    path = rows[0].manifest
    check_splits(
        path, rows, 'add speakers, or set split-by = "utterance" if each site has only one'
    )
    for grouping in groupings:
        check_choice(f"column of {path}", grouping.column, list(rows[0].others))
        for row in at_sites(rows):
            grouping.of(row)


def check_coordinator(rows: CheckedRows) -> None:
    """Going on without its speech would be another protocol than was meant."""
    own = rows.part(lambda row: (row.site, row.split) == (SERVER, "train"))
    if own.excluded and not own.usable:
        first = own.excluded[0]
        raise InputError(
            f"{first.row.where}: {first.detail} None of the coordinator's training rows is "
            "usable. Mend them, or remove them to warm up and cluster at the sites."
        )


def check_screening(path: Path, checked: CheckedRows) -> None:
    rows = [utterance.row for utterance in checked.usable]
    check_splits(path, rows)
    check_labels(sorted({row.label for row in at_sites(rows)}), f"{path} has")


def check_labels(labels: list[str], where: str) -> None:
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"{where} {len(labels)} different labels, and screening takes 2 to {MOST_LABELS}. "
            "Give each recording a diagnosis in the label column."
        )
