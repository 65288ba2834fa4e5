"""A manifest judged by training's own rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from rich.console import Console
from rich.progress import track

from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config, listed
from fcpfl_app.corpus import checks, groups, manifest, splits
from fcpfl_app.corpus.manifest import Manifest, Row, TaskName, fold
from fcpfl_app.corpus.usable import CheckedRows, MostlyUnusable
from fcpfl_app.recognition import usable as recognition
from fcpfl_app.speech import backbone as backbones
from fcpfl_app.speech.alphabet import Alphabet

_READING = "Reading the audio"


@dataclass(frozen=True)
class Site:
    name: str
    min_speakers: int


@dataclass(frozen=True)
class Findings:
    manifest: Manifest
    site: Site | None
    rows: CheckedRows
    alphabet: Alphabet | None  # None for screening
    problems: list[str]  # why training would refuse


def examine(path: Path, task: str | None, config: Config, site: Site | None) -> Findings:
    found = manifest.read(path, cast(TaskName | None, task))
    rows, least = (_own(found.rows, site.name), site.min_speakers) if site else (found.rows, 1)
    protocol = splits.SplitSpec(
        **{key: getattr(config, key) for key in splits.SplitSpec.model_fields}
    )
    alphabet = None
    if found.task == "asr":
        backbone = _backbone(config.backbone)
        rows, problems = _assigned(lambda: splits.assign(rows, protocol, least))
        checked = recognition.usable_rows(_tracked(rows), None, backbone)
        alphabet, refused = backbone.alphabet, checked.mostly_unusable
    else:
        checked, problems, refused = _screened(rows, protocol, least)
    if refused:
        problems.append(f"{len(checked.excluded)} of its {len(rows)} rows are unusable.")
    if not problems:
        try:
            _check_study(found.task, rows, checked, config, simulated=site is None)
        except InputError as error:
            problems.append(str(error))
    return Findings(found, site, checked, alphabet, problems)


def _check_study(
    task: TaskName, rows: list[Row], checked: CheckedRows, config: Config, *, simulated: bool
) -> None:
    if task == "screening":
        from fcpfl_app.screening.references import age_of

        for row in rows:
            age_of(row)
        if simulated:
            checks.check_screening(rows[0].manifest, checked)
    elif simulated:
        checks.check_recognition(rows, groups.parse(listed(config.group_by)))
        checks.check_coordinator(checked)


def _screened(
    rows: list[Row], protocol: splits.SplitSpec, least: int
) -> tuple[CheckedRows, list[str], bool]:
    from fcpfl_app.screening import usable as screening  # it imports scipy

    placed, problems = _assigned(lambda: screening.assigned(rows, protocol, least))
    if problems:
        checked = screening.usable_rows(_tracked(placed), None)
        return checked, problems, checked.mostly_unusable
    try:
        with Console(stderr=True).status(_READING):
            return screening.prepared(rows, protocol, None, least), [], False
    except MostlyUnusable as error:
        return error.rows, [], True


def _backbone(name: str) -> backbones.Backbone:
    if name in recognition.ENGLISH_NAMES:
        return recognition.ENGLISH
    try:
        return backbones.find(name, download=False)
    except InputError as error:
        if Path(name).expanduser().is_dir():
            raise
        raise InputError(
            f"The backbone {name!r} is not usable from this machine, and check downloads nothing. "
            "Give its folder, or leave it out to check for English."
        ) from error


def _own(rows: list[Row], site: str) -> list[Row]:
    if own := [replace(row, site=site) for row in rows if fold(row.site) in ("", fold(site))]:
        return own
    there = ", ".join(sorted({row.site for row in rows}))
    raise InputError(
        f"{rows[0].manifest} has no row whose site is {site!r}. Choose one of {there}."
    )


def _assigned(assign: Callable[[], list[Row]]) -> tuple[list[Row], list[str]]:
    try:
        return assign(), []
    except splits.SpeakerInTwoSplits as error:
        return error.rows, error.messages


def _tracked(rows: list[Row]) -> Iterable[Row]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return rows
    return track(rows, _READING, console=console, transient=True)
