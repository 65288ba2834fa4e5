"""The outcome of a check, as typed values. Attributes are named as the keys of its JSON are."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fcpfl_app.corpus import splits, summary
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.site.checking import warnings
from fcpfl_app.site.checking.findings import Findings
from fcpfl_app.site.checking.warnings import CheckWarning


@dataclass(frozen=True)
class Amount:
    """An amount of usable speech, in rows, speakers and hours."""

    rows: int
    speakers: int
    hours: float


@dataclass(frozen=True)
class Group:
    """The usable speech of one site, split and label. The label may be empty."""

    site: str
    split: str
    label: str
    rows: int
    speakers: int
    hours: float


@dataclass(frozen=True)
class ExcludedRow:
    """A row that training would leave out.

    Attributes:
        row: Its number, as a spreadsheet counts.
        audio: Its recording's path.
        reason: The kind of fault, such as "missing".
        detail: What is wrong, and the cure.
    """

    row: int
    audio: str
    reason: str
    detail: str


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. It names files and speakers, so it should stay at the hospital.

    Attributes:
        task: The task that the rows were judged for.
        rows: How many rows were judged.
        usable: How many of them can be used.
        speakers: The number of speakers in the usable rows.
        hours: The length of the usable rows.
        columns: Each column that was read from another name, with that name.
        assigned: Those of "site" and "split" that the manifest left open, or `split-by` replaced.
        sites: The usable speech of each site.
        splits: The usable speech of each split.
        labels: The usable speech of each label.
        groups: The usable speech of each combination of the three.
        seen_text_share: The share of test rows whose text also occurs in training. None for
            screening, or if there is no test row.
        reasons: How many rows are unusable, by reason.
        excluded: Each unusable row.
        outside_alphabet: Each character that the backbone cannot write, with its rows.
        warnings: What is doubtful in rows that training would still use.
        problems: Why training would refuse the manifest. Empty if it would not.
    """

    task: Literal["asr", "screening"]
    rows: int
    usable: int
    speakers: int
    hours: float
    columns: Mapping[str, str]
    assigned: tuple[str, ...]
    sites: Mapping[str, Amount]
    splits: Mapping[str, Amount]
    labels: Mapping[str, Amount]
    groups: tuple[Group, ...]
    seen_text_share: float | None
    reasons: Mapping[str, int]
    excluded: tuple[ExcludedRow, ...]
    outside_alphabet: Mapping[str, tuple[int, ...]]
    warnings: tuple[CheckWarning, ...]
    problems: tuple[str, ...]


def summarise(found: Findings) -> CheckResult:
    usable, given = found.rows.usable, found.manifest.rows
    total = _amount(usable)
    open_columns = {
        "site": not found.site and not given[0].site,
        "split": any(not row.split and row.site != SERVER for row in given)
        or splits.replaces_column(given, found.spec),
    }
    return CheckResult(
        task=found.manifest.task,
        rows=len(usable) + len(found.rows.excluded),
        usable=len(usable),
        speakers=total.speakers,
        hours=total.hours,
        columns=found.manifest.renamed,
        assigned=tuple(column for column, is_open in open_columns.items() if is_open),
        sites=_by(usable, "site"),
        splits=_by(usable, "split"),
        labels=_by(usable, "label"),
        groups=tuple(
            Group(site, split, label, amount.rows, amount.speakers, amount.hours)
            for (site, split, label), amount in _amounts(usable, "site", "split", "label").items()
        ),
        seen_text_share=_seen_text_share(found),
        reasons={str(reason): count for reason, count in found.rows.counts.items()},
        excluded=tuple(
            ExcludedRow(e.row.number, str(e.row.audio), e.reason, e.detail)
            for e in sorted(found.rows.excluded, key=lambda exclusion: exclusion.row.number)
        ),
        outside_alphabet=warnings.outside_alphabet(found),
        warnings=tuple(warnings.find(found)),
        problems=tuple(found.problems),
    )


def _amount(utterances: list[Utterance]) -> Amount:
    amount = summary.amount(utterances)
    return Amount(amount.utterances, amount.speakers, round(amount.seconds / 3600, 5))


def _amounts(utterances: list[Utterance], *columns: str) -> dict[tuple[str, ...], Amount]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[tuple(getattr(utterance.row, column) for column in columns)].append(utterance)
    return {key: _amount(groups[key]) for key in sorted(groups)}


def _by(utterances: list[Utterance], column: str) -> dict[str, Amount]:
    return {name: amount for (name,), amount in _amounts(utterances, column).items() if name}


def _seen_text_share(found: Findings) -> float | None:
    tested = sum(u.row.split == "test" for u in found.rows.usable)
    if not (tested and (alphabet := found.alphabet)):
        return None
    return summary.seen(found.rows.usable, lambda row: alphabet.normalise(row.text)) / tested
