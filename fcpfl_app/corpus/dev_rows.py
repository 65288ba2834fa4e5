"""Dev rows for a site that has none, set aside from its training rows."""

from collections import Counter
from dataclasses import replace

from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.speakers import similar_ids
from fcpfl_app.corpus.splits import DEV_SHARE, LEAVE_ONE_OUT, SplitSpec, grouped, units
from fcpfl_app.corpus.usable import CheckedRows

_MOST_SPARED = 0.25  # of a site's training rows, when they go as whole speakers


def set_aside(
    checked: CheckedRows, spec: SplitSpec, min_speakers: int = 1
) -> tuple[CheckedRows, set[str]]:
    """Move training rows to dev at each site that has no dev rows which it may report on.

    It works on usable rows, so that the speakers it counts are those that will be scored.

    Args:
        checked: The rows of one site, or of all.
        spec: Nothing moves unless it has `dev_from_train`.
        min_speakers: Both the dev rows and the remaining training rows have this many speakers.

    Returns:
        The rows in the same order, and the sites at which some moved.
    """
    if not spec.dev_from_train:
        return checked, set()
    rows = [utterance.row for utterance in checked.usable]
    moved = [
        row
        for site in sorted({row.site for row in rows} - {SERVER})
        if len(_speakers(rows, site, "dev")) < min_speakers <= len(_speakers(rows, site, "train"))
        for row in _whole_speakers(rows, site, spec, min_speakers)
        or _utterances(rows, site, spec, min_speakers)
    ]
    numbers = {row.number for row in moved}
    usable = [
        replace(u, row=replace(u.row, split="dev")) if u.row.number in numbers else u
        for u in checked.usable
    ]
    return replace(checked, usable=usable), {row.site for row in moved}


def _speakers(rows: list[Row], site: str, split: str) -> set[str]:
    return {row.speaker for row in rows if (row.site, row.split) == (site, split)}


def _trained_only_at(site: str, found: list[list[Row]]) -> list[list[Row]]:
    return [unit for unit in found if all((r.site, r.split) == (site, "train") for r in unit)]


def _whole_speakers(rows: list[Row], site: str, spec: SplitSpec, min_speakers: int) -> list[Row]:
    """Not where the test speakers are heard in training, since dev should be like test."""
    if spec.split_by not in ("speaker", LEAVE_ONE_OUT):
        return []
    train = [row for row in rows if (row.site, row.split) == (site, "train")]
    speakers = len({row.speaker for row in train})
    wanted = max(min_speakers, round(DEV_SHARE * speakers))
    people = similar_ids(rows)
    ids = Counter(people.values())
    chosen: list[list[Row]] = []
    room = _MOST_SPARED * len(train)
    for unit in _trained_only_at(site, units(rows, "speaker", spec.seed, "dev")):
        if len(chosen) < wanted and len(unit) <= room and ids[people[unit[0].speaker]] == 1:
            chosen.append(unit)
            room -= len(unit)
    enough = min(len(chosen), speakers - len(chosen)) >= min_speakers
    return [row for unit in chosen for row in unit] if enough else []


def _utterances(rows: list[Row], site: str, spec: SplitSpec, min_speakers: int) -> list[Row]:
    """Each speaker gives one before any gives a second, and keeps at least one for training."""
    takes = _trained_only_at(site, units(rows, "utterance", spec.seed, "dev"))
    by_speaker = grouped(takes, lambda take: take[0].speaker)
    spare = [(n / len(own), take) for own in by_speaker for n, take in enumerate(own[:-1])]
    spare.sort(key=lambda entry: entry[0])
    wanted = max(min_speakers, round(DEV_SHARE * len(takes)))
    chosen = [row for _, take in spare[:wanted] for row in take]
    return chosen if len({row.speaker for row in chosen}) >= min_speakers else []
