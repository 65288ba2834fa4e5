"""Seeded assignment of rows to sites and splits, where the manifest leaves that open."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Literal, TypeVar

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Count, Natural, Seed, Share, Value
from fcpfl_app.corpus import prompts
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.speakers import similar_ids

LEAVE_ONE_OUT = "leave-one-speaker-out"
BY_PROMPT = ("prompt", "prompt-and-speaker")
UNUSED = "unused"  # a row that would give away a test prompt or a test speaker's voice
_TEST_SHARE, DEV_SHARE = 0.2, 0.1
_CANDIDATES = 30
T = TypeVar("T")


class SplitSpec(Value):
    seed: Seed
    split_by: Literal[
        "speaker", "utterance", "prompt", "prompt-and-speaker", "leave-one-speaker-out"
    ]
    simulated_sites: Count
    server_share: Share
    dev_from_train: bool = False  # at sites that have no dev rows: see dev_rows.py
    fold: Natural = 0  # which speaker is left out
    simulated_min_speakers: Count = 1  # a real site goes by its policy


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
    """Give every row a site and a split. The manifest's sites are kept.

    So are its splits, if the split is by speaker or by utterance. The other kinds make their own.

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
    if spec.split_by == "prompt":
        return _by_prompt(rows, spec)
    if spec.split_by == "prompt-and-speaker":
        return _by_prompt_and_speaker(rows, spec, min_speakers)
    if spec.split_by == LEAVE_ONE_OUT:
        return _one_speaker_out(rows, spec)
    if not rows[0].site:
        rows = _assign_sites(rows, spec, spec.split_by, min_speakers)
    rows = [replace(r, split=r.split or "train") if r.site == SERVER else r for r in rows]
    rows = _assign_splits(rows, spec, min_speakers, by_label, with_dev)
    if spec.split_by == "speaker":
        _check_speakers_apart(rows)
    return rows


def at_coordinator(rows: list[Row], spec: SplitSpec) -> list[Row]:
    """A real coordinator's own rows. It holds out the prompts that the sites do."""
    rows = [replace(row, site=SERVER, split=row.split or "train") for row in rows]
    return _by_prompt(rows, spec) if rows and spec.split_by in BY_PROMPT else rows


def replaces_column(rows: list[Row], spec: SplitSpec) -> bool:
    """Whether `rows`, as the manifest gives them, have splits that will not be kept."""
    return spec.split_by in (*BY_PROMPT, LEAVE_ONE_OUT) and any(row.split for row in rows)


def column_warning(split_by: str) -> str:
    return (
        f'split-by = "{split_by}" makes its own split in place of the manifest\'s split column. '
        "Rows that are marked as test may be trained on, so do not evaluate the model on them."
    )


def people_at_sites(rows: list[Row], seed: int) -> list[set[str]]:
    """Each person's ids, in the order in which they are left out.

    Simulated sites are dealt anew for each fold, so this is asked of the manifest's own rows.
    """
    person = similar_ids(rows)
    tested = {person[row.speaker] for row in rows if row.site != SERVER}
    people = [set(ids) for ids in grouped(person, person.get) if person[ids[0]] in tested]
    return sorted(people, key=lambda ids: seeds.derive(seed, "fold", min(ids)))


def split_of(text: str, seed: int) -> str:
    place = prompts.place_of(text, seed)
    return "test" if place < _TEST_SHARE else "dev" if place < _TEST_SHARE + DEV_SHARE else "train"


def _all_train(rows: list[Row]) -> list[Row]:
    """But for those of the coordinator that the manifest keeps out of training."""
    kept_out = {row.number for row in rows if row.site == SERVER and row.split in ("dev", "test")}
    return [replace(row, split=UNUSED if row.number in kept_out else "train") for row in rows]


def _tested_on(rows: list[Row], speakers: set[str]) -> list[Row]:
    return [
        replace(r, split=UNUSED if r.site == SERVER else "test") if r.speaker in speakers else r
        for r in rows
    ]


def _by_prompt(rows: list[Row], spec: SplitSpec) -> list[Row]:
    rows = [
        replace(row, split=split_of(row.text, spec.seed)) if row.split == "train" else row
        for row in _all_train(rows)
    ]
    return rows if rows[0].site else _assign_sites(rows, spec, "utterance")


def _by_prompt_and_speaker(rows: list[Row], spec: SplitSpec, min_speakers: int) -> list[Row]:
    """Dev has new prompts in known voices, since new ones in new voices would be 1% of the rows."""
    marked = {row.speaker for row in rows if row.split == "test" and row.site != SERVER}
    if any(row.speaker in marked and row.split != "test" for row in rows if row.site != SERVER):
        marked = set()
    rows = _tested_on(_all_train(rows), marked)
    if not rows[0].site:
        rows = _assign_sites(rows, spec, "speaker", min_speakers)
    chosen = marked or _test_speakers(rows, spec, min_speakers)
    people = (ids for ids in people_at_sites(rows, spec.seed) if ids & chosen)

    def split(row: Row) -> str:
        prompt = split_of(row.text, spec.seed)
        agree = row.split != UNUSED and (row.split == "test") == (prompt == "test")
        return prompt if agree else UNUSED

    return [replace(row, split=split(row)) for row in _tested_on(rows, set().union(*people))]


def _test_speakers(rows: list[Row], spec: SplitSpec, min_speakers: int) -> set[str]:
    """Each site's own. If no simulated site can spare any, as in TORGO, some of all the sites'."""
    by_speaker = spec.model_copy(update={"split_by": "speaker"})
    own = [replace(row, split="") for row in rows if row.site != SERVER]
    for pool in (own, [replace(row, site="all") for row in own]):
        placed = _assign_splits(pool, by_speaker, min_speakers, by_label=False, with_dev=False)
        if found := {row.speaker for row in placed if row.split == "test"}:
            return found
    return set()


def _one_speaker_out(rows: list[Row], spec: SplitSpec) -> list[Row]:
    if len(people := people_at_sites(rows, spec.seed)) <= max(1, spec.fold):
        raise InputError(
            f"{rows[0].manifest} has too few speakers at its sites to leave one out. Add speakers, "
            'or set split-by = "prompt".'
        )
    rows = _tested_on(_all_train(rows), people[spec.fold])
    if rows[0].site:
        return rows
    # A speaker has one site in every fold, unless the coordinator takes them to train on.
    no_server = spec.model_copy(update={"server_share": 0.0})
    homes = _assign_sites(_all_train(rows), no_server, "speaker")
    return [
        row if row.site == SERVER else replace(row, site=home.site)
        for row, home in zip(_assign_sites(rows, spec, "speaker"), homes, strict=True)
    ]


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


def _assign_sites(rows: list[Row], spec: SplitSpec, by: str, min_speakers: int = 1) -> list[Row]:
    free = [
        unit
        for unit in units(rows, by, spec.seed, "server")
        if all(row.split in ("", "train") for row in unit)
    ]
    taken = min(round(spec.server_share * len(free)), max(0, len(free) - 1))
    sites = {row.number: SERVER for unit in free[:taken] for row in unit}
    rest = units((r for r in rows if r.number not in sites), "speaker", spec.seed, "site")
    rest.sort(key=lambda unit: min(row.split for row in unit))  # each site gets some of each split
    count = spec.simulated_sites
    if by == "speaker":  # leave each site enough speakers to test on and to train on
        count = max(1, min(count, len(rest) // (2 * min_speakers)))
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
