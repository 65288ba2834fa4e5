"""Seeded assignment of rows to sites and splits, where the manifest leaves that open."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Literal

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Value
from fcpfl_app.corpus.manifest import SERVER, Row

_TEST_SHARE, _DEV_SHARE = 0.2, 0.1
_CANDIDATES = 30


class SplitSpec(Value):
    seed: int
    split_by: Literal["speaker", "utterance"]
    simulated_sites: int
    server_share: float


class SpeakerInTwoSplits(InputError):
    """It carries the assignment and each such speaker's message, for `fcpfl check` to go on."""

    def __init__(self, rows: list[Row], messages: list[str]) -> None:
        super().__init__(messages[0])
        self.rows, self.messages = rows, messages


def assign(
    rows: list[Row], protocol: SplitSpec, min_speakers: int = 1, *, by_label: bool = False
) -> list[Row]:
    """Every row with a site and a split. Values that the manifest gives are kept.

    A split that is made here has `min_speakers` or none, since a smaller one would be withheld.
    `by_label` makes no dev split, and a test split whose labels are most like training's.
    """
    if not rows[0].site:
        rows = _deal_sites(rows, protocol)
    rows = [replace(r, split=r.split or "train") if r.site == SERVER else r for r in rows]
    rows = _fill_splits(rows, protocol, min_speakers, by_label)
    if protocol.split_by == "speaker":
        _check_speakers_apart(rows)
    return rows


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _units(rows: Iterable[Row], by: str, seed: int, purpose: str) -> list[list[Row]]:
    """The speakers or utterances among `rows`, shuffled in a way that ignores row order."""

    def name(row: Row) -> str:
        if by == "speaker":
            return row.speaker
        if row.take:
            return f"take {row.take}/{row.speaker}"
        # Not the whole path, which differs between machines.
        return f"{row.audio.name}/{row.start}/{row.speaker}"

    return sorted(_grouped(rows, name), key=lambda unit: seeds.derive(seed, purpose, name(unit[0])))


def _deal_sites(rows: list[Row], protocol: SplitSpec) -> list[Row]:
    free = [
        unit
        for unit in _units(rows, protocol.split_by, protocol.seed, "server")
        if all(row.split in ("", "train") for row in unit)
    ]
    taken = min(round(protocol.server_share * len(free)), max(0, len(free) - 1))
    sites = {row.number: SERVER for unit in free[:taken] for row in unit}
    rest = _units((r for r in rows if r.number not in sites), "speaker", protocol.seed, "site")
    rest.sort(key=lambda unit: min(row.split for row in unit))  # each site gets some of each split
    count = protocol.simulated_sites
    if protocol.split_by == "speaker":  # leave each site a speaker to test on and one to train on
        count = max(1, min(count, len(rest) // 2))
    for index, unit in enumerate(rest):
        sites.update({row.number: f"site-{index % count + 1}" for row in unit})
    return [replace(row, site=sites[row.number]) for row in rows]


def _fill_splits(
    rows: list[Row], protocol: SplitSpec, min_speakers: int, by_label: bool
) -> list[Row]:
    by_speaker = protocol.split_by == "speaker"
    least = min_speakers if by_speaker else 1
    open_rows = [row for row in rows if not row.split]
    # A speaker whom two sites hold can be kept out of the test set only by training at both.
    homes = _grouped(rows, lambda row: row.speaker)
    shared = {home[0].speaker for home in homes if len({row.site for row in home}) > 1}
    splits = {row.number: "train" for row in open_rows}
    if by_speaker:
        open_rows = [row for row in open_rows if row.speaker not in shared]
    for pool in _grouped(open_rows, lambda r: r.site if by_speaker else (r.site, r.speaker)):
        units = _units(pool, protocol.split_by, protocol.seed, "split")
        test = max(least, round(_TEST_SHARE * len(units))) if len(units) >= 2 * least else 0
        dev = max(least, round(_DEV_SHARE * len(units))) if len(units) >= 4 * least else 0
        if by_label and test:
            dev, units = 0, _least_divergent(pool, test, protocol.seed)
        for split, unit in zip(["test"] * test + ["dev"] * dev, units, strict=False):
            splits.update({row.number: split for row in unit})
    return [replace(row, split=row.split or splits[row.number]) for row in rows]


def candidates(rows: list[Row], seed: int) -> list[list[list[Row]]]:
    """Orders of the speakers. The first few of each would be the test split."""
    return [_units(rows, "speaker", seed, f"candidate {n}") for n in range(_CANDIDATES)]


def _least_divergent(rows: list[Row], test: int, seed: int) -> list[list[Row]]:
    from scipy.spatial.distance import jensenshannon

    labels = sorted({row.label for row in rows})

    def counts(units: list[list[Row]]) -> list[int]:
        found = Counter(row.label for unit in units for row in unit)
        return [found[label] for label in labels]

    def divergence(units: list[list[Row]]) -> float:
        distance = float(jensenshannon(counts(units[:test]), counts(units[test:])))
        return round(distance, 6) if distance > 0 else 0.0  # equal shares can round to NaN

    return min(candidates(rows, seed), key=divergence)


def _check_speakers_apart(rows: list[Row]) -> None:
    first: dict[str, Row] = {}
    messages: dict[str, str] = {}
    for row in rows:
        seen = first.setdefault(row.speaker, row)
        if seen.split != row.split and row.speaker not in messages:
            messages[row.speaker] = (
                f"{row.where}: speaker {row.speaker!r} is in {row.split} here and in {seen.split} "
                f"in row {seen.number}, which would flatter the result. Keep each speaker in one "
                "split, give different people different ids, or for recognition set split-by = "
                '"utterance".'
            )
    if messages:
        raise SpeakerInTwoSplits(rows, list(messages.values()))
