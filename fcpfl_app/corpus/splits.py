"""Seeded assignment of rows to sites and splits, where the manifest leaves that open."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Literal, TypeVar

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Count, Seed, Share, Value
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.speakers import similar_ids

_TEST_SHARE, DEV_SHARE = 0.2, 0.1
_CANDIDATES = 30
T = TypeVar("T")


class SplitSpec(Value):
    seed: Seed
    split_by: Literal["speaker", "utterance"]
    simulated_sites: Count
    server_share: Share
    dev_from_train: bool = False  # at sites that have no dev rows: see dev_rows.py


class SpeakerInTwoSplits(InputError):
    """It carries the assignment and each such speaker's message, for `fcpfl check` to go on."""

    def __init__(self, rows: list[Row], messages: list[str]) -> None:
        super().__init__(messages[0])
        self.rows, self.messages = rows, messages


def assign(
    rows: list[Row],
    spec: SplitSpec,
    min_speakers: int = 1,
    *,
    by_label: bool = False,
    with_dev: bool = True,
) -> list[Row]:
    """Give every row a site and a split. Values that the manifest gives are kept.

    Args:
        rows: A manifest's rows.
        spec: The seed, the unit that is split, and the simulated sites.
        min_speakers: A split that is made here has this many speakers or none, since a smaller
            one would be withheld.
        by_label: Make no dev split, and a test split whose labels are most like training's.
        with_dev: Whether to make a dev split.

    Returns:
        The rows in the same order.

    Raises:
        SpeakerInTwoSplits: Speakers are the unit, and one id or two similar ones are in two splits.
    """
    if not rows[0].site:
        rows = _assign_sites(rows, spec)
    rows = [replace(r, split=r.split or "train") if r.site == SERVER else r for r in rows]
    rows = _assign_splits(rows, spec, min_speakers, by_label, with_dev)
    if spec.split_by == "speaker":
        _check_speakers_apart(rows)
    return rows


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def units(rows: Iterable[Row], by: str, seed: int, purpose: str) -> list[list[Row]]:
    """The speakers or utterances among `rows`, shuffled in a way that ignores row order."""

    def name(row: Row) -> str:
        if by == "speaker":
            return row.speaker
        if row.take:
            return f"take {row.take}/{row.speaker}"
        # Not the whole path, which differs between machines.
        return f"{row.audio.name}/{row.start}/{row.speaker}"

    return sorted(grouped(rows, name), key=lambda unit: seeds.derive(seed, purpose, name(unit[0])))


def _assign_sites(rows: list[Row], spec: SplitSpec) -> list[Row]:
    free = [
        unit
        for unit in units(rows, spec.split_by, spec.seed, "server")
        if all(row.split in ("", "train") for row in unit)
    ]
    taken = min(round(spec.server_share * len(free)), max(0, len(free) - 1))
    sites = {row.number: SERVER for unit in free[:taken] for row in unit}
    rest = units((r for r in rows if r.number not in sites), "speaker", spec.seed, "site")
    rest.sort(key=lambda unit: min(row.split for row in unit))  # each site gets some of each split
    count = spec.simulated_sites
    if spec.split_by == "speaker":  # leave each site a speaker to test on and one to train on
        count = max(1, min(count, len(rest) // 2))
    for index, unit in enumerate(rest):
        sites.update({row.number: f"site-{index % count + 1}" for row in unit})
    return [replace(row, site=sites[row.number]) for row in rows]


def _assign_splits(
    rows: list[Row], spec: SplitSpec, min_speakers: int, by_label: bool, with_dev: bool
) -> list[Row]:
    by_speaker = spec.split_by == "speaker"
    min_units = min_speakers if by_speaker else 1
    open_rows = [row for row in rows if not row.split]
    # A speaker whom two sites hold can be kept out of the test set only by training at both.
    speakers = grouped(rows, lambda row: row.speaker)
    shared = {own[0].speaker for own in speakers if len({row.site for row in own}) > 1}
    splits = {row.number: "train" for row in open_rows}
    if by_speaker:
        open_rows = [row for row in open_rows if row.speaker not in shared]
    for pool in grouped(open_rows, lambda r: r.site if by_speaker else (r.site, r.speaker)):
        found = units(pool, spec.split_by, spec.seed, "split")
        test = max(min_units, round(_TEST_SHARE * len(found))) if len(found) >= 2 * min_units else 0
        dev = max(min_units, round(DEV_SHARE * len(found))) if len(found) >= 4 * min_units else 0
        if by_label and test:
            found = _least_divergent(pool, test, spec.seed)
        if by_label or not with_dev:
            dev = 0
        for split, unit in zip(["test"] * test + ["dev"] * dev, found, strict=False):
            splits.update({row.number: split for row in unit})
    return [replace(row, split=row.split or splits[row.number]) for row in rows]


def candidates(rows: list[Row], seed: int) -> list[list[list[Row]]]:
    """Orders of the speakers. The first few of each would be the test split."""
    return [units(rows, "speaker", seed, f"candidate {n}") for n in range(_CANDIDATES)]


def _least_divergent(rows: list[Row], test: int, seed: int) -> list[list[Row]]:
    from scipy.spatial.distance import jensenshannon

    labels = sorted({row.label for row in rows})

    def counts(speakers: list[list[Row]]) -> list[int]:
        found = Counter(row.label for unit in speakers for row in unit)
        return [found[label] for label in labels]

    def divergence(order: list[list[Row]]) -> float:
        distance = float(jensenshannon(counts(order[:test]), counts(order[test:])))
        return round(distance, 6) if distance > 0 else 0.0  # equal shares can round to NaN

    return min(candidates(rows, seed), key=divergence)


def _check_speakers_apart(rows: list[Row]) -> None:
    """Similar ids are refused and never moved together, which would change a stored run's split."""
    groups = similar_ids(rows)
    first: dict[str, Row] = {}
    first_similar: dict[str, Row] = {}
    messages: dict[str, str] = {}
    for row in rows:
        same = first.setdefault(row.speaker, row)
        similar = first_similar.setdefault(groups[row.speaker], row)
        if same.split != row.split:
            messages.setdefault(row.speaker, _same_id_message(row, same))
        elif similar.split != row.split:
            messages.setdefault(row.speaker, _similar_id_message(row, similar))
    if messages:
        raise SpeakerInTwoSplits(rows, list(messages.values()))


def _same_id_message(row: Row, other: Row) -> str:
    return (
        f"{row.where}: speaker {row.speaker!r} is in {row.split} here and in {other.split} "
        f"in row {other.number}, which would flatter the result. Keep each speaker in one "
        "split, give different people different ids, or for recognition set split-by = "
        '"utterance".'
    )


def _similar_id_message(row: Row, other: Row) -> str:
    return (
        f"{row.where}: speaker {row.speaker!r} is in {row.split}, and the similar id "
        f"{other.speaker!r} in row {other.number} is in {other.split}. If they are one person, "
        "that flatters the result: give them one id and one split, and start a new run. If they "
        "are two people, add a column named different_person and write yes in this row. A run "
        "that has begun can then be resumed."
    )
