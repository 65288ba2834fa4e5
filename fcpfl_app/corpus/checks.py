"""What a study needs of its rows as a whole. Training and `fcpfl check` both ask."""

from pathlib import Path

from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import targets
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.splits import SplitSpec, grouped
from fcpfl_app.corpus.usable import CheckedRows

MOST_LABELS = 20
_MORE_PROMPTS = "A fifth of the different prompts are held out, by chance."
_CURES = {
    "prompt": f"{_MORE_PROMPTS} Add prompts, or try another seed",
    "prompt-and-speaker": (
        f"{_MORE_PROMPTS} Only test speakers' recordings of them are tested. Add prompts or "
        'speakers, try another seed, or set split-by = "prompt"'
    ),
}


def at_sites(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.site != SERVER]


def check_splits(path: Path, rows: list[Row], cure: str = "or add speakers") -> None:
    for split in ("train", "test"):
        if not any(row.split == split for row in at_sites(rows)):
            raise InputError(
                f"{path} leaves the sites with no {split} rows. Mark some as {split}, {cure}."
            )


def check_minimum(path: Path, rows: list[Row], min_speakers: int) -> None:
    """Simulated sites that would all withhold a split."""
    for split in ("train", "test"):
        sites = grouped((row for row in at_sites(rows) if row.split == split), lambda row: row.site)
        most = max((len({row.speaker for row in own}) for own in sites), default=0)
        if min_speakers > max(1, most):
            raise InputError(
                f"{path} gives no site {min_speakers} {split} speakers, so hospitals with "
                f"min-speakers = {min_speakers} would refuse this study. Add speakers, merge "
                "sites, or lower min-speakers."
            )


def check_recognition(rows: list[Row], groupings: list[Grouping], spec: SplitSpec) -> None:
    path, made = rows[0].manifest, {row.split for row in at_sites(rows)}
    for split in ("test", "train"):
        if spec.split_by in _CURES and split not in made:
            raise InputError(
                f'{path} leaves nothing to {split} on under split-by = "{spec.split_by}". '
                f"{_CURES[spec.split_by]}."
            )
    check_minimum(path, rows, spec.simulated_min_speakers)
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


def check_screening(path: Path, checked: CheckedRows, min_speakers: int, target: str) -> None:
    rows = [utterance.row for utterance in checked.usable]
    check_minimum(path, rows, min_speakers)
    check_splits(path, rows)
    if not target:
        check_labels(sorted({row.label for row in at_sites(rows)}), f"{path} has")
    elif len({row.score for row in at_sites(rows) if row.split == "train"}) == 1:
        raise targets.constant(target, f"{path} has")


def check_labels(labels: list[str], where: str) -> None:
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"{where} {len(labels)} different labels, and screening takes 2 to {MOST_LABELS}. "
            + (targets.numeric_labels(labels) or "Give each row a diagnosis in the label column.")
        )
