"""A manifest judged by training's own rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config, applies, listed
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.config.specs import language_of, split_spec
from fcpfl_app.corpus import checks, groups, manifest, splits
from fcpfl_app.corpus.manifest import Manifest, Row, TaskName, fold
from fcpfl_app.corpus.targets import with_scores
from fcpfl_app.corpus.usable import CheckedRows, MostlyUnusable
from fcpfl_app.recognition import usable as recognition
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.screening.names import text_will_do
from fcpfl_app.site.consent import Withdrawn
from fcpfl_app.speech import backbone as backbones
from fcpfl_app.speech import families
from fcpfl_app.speech.alphabet import Alphabet, AnyLetters
from fcpfl_app.speech.hub import needs_download
from fcpfl_app.speech.stock import PARAKEET

OnShare = Callable[[float | None], object]  # takes the share of the audio that is read, if known


@dataclass(frozen=True)
class Site:
    name: str
    min_speakers: int
    withdrawn: Withdrawn = field(default_factory=Withdrawn)


@dataclass(frozen=True)
class Findings:
    manifest: Manifest
    site: Site | None
    spec: splits.SplitSpec
    min_speakers: int
    rows: CheckedRows
    alphabet: Alphabet | None  # None for screening
    problems: list[str]  # why training would refuse


def check_manifest(
    path: Path, layers: Sequence[Layer], catalogue: Catalogue, site: Site | None, on_share: OnShare
) -> Findings:
    task = next((str(layer["task"]) for layer in reversed(layers) if "task" in layer), None)
    if task is not None:
        check_choice("task", task, ("asr", "screening"))
    scored = any(layer.get("target") for layer in layers)
    named = cast(TaskName | None, task or ("screening" if scored else None))
    found = manifest.read(path, named, labelled=not scored)
    # Only now is the task known, which decides the keys that apply and what a preset means.
    config = _config(layers, found.task, catalogue)
    rows, min_speakers = (
        (site.withdrawn.remaining(_rows_of_site(found.rows, site.name)), site.min_speakers)
        if site
        else (found.rows, config.min_speakers)
    )
    spec, alphabet = split_spec(config), None
    if found.task == "asr":
        backbone = _backbone(config)
        rows, problems = _assigned(lambda: splits.assign(rows, spec, min_speakers))
        checked = recognition.usable_rows(_with_progress(rows, on_share), None, backbone)
        alphabet, refused = backbone.alphabet, checked.mostly_unusable
    else:
        checked, problems, refused = _screening_rows(rows, config, min_speakers, on_share)
    if refused:
        problems.append(f"{len(checked.excluded)} of its {len(rows)} rows are unusable.")
    if not problems:
        try:
            _check_study(found.task, rows, checked, config, simulated=site is None)
        except InputError as error:
            problems.append(str(error))
    return Findings(found, site, spec, min_speakers, checked, alphabet, problems)


def _config(layers: Sequence[Layer], task: TaskName, catalogue: Catalogue) -> Config:
    """Scripts give screening's check the keys of recognition too, which have no effect on it."""
    if task == "screening":
        layers = [{k: v for k, v in layer.items() if applies(k, task)} for layer in layers]
    return resolve([*layers, {"task": task}], catalogue)


def _check_study(
    task: TaskName, rows: list[Row], checked: CheckedRows, config: Config, *, simulated: bool
) -> None:
    if task == "screening":
        from fcpfl_app.screening.references import age_of

        for row in rows:
            age_of(row)
        if simulated:
            checks.check_screening(rows[0].manifest, checked, config.min_speakers, config.target)
    elif simulated:
        checks.check_recognition(rows, groups.parse(listed(config.group_by)), split_spec(config))
        checks.check_coordinator(checked)


def _screening_rows(
    rows: list[Row], config: Config, min_speakers: int, on_share: OnShare
) -> tuple[CheckedRows, list[str], bool]:
    from fcpfl_app.screening import usable as screening  # it imports scipy

    rows, spec = with_scores(rows, config.target), split_spec(config)
    typed = text_will_do(config.feature_set_names)
    placed, problems = _assigned(lambda: screening.assigned(rows, spec, min_speakers))
    if problems:
        checked = screening.usable_rows(_with_progress(placed, on_share), None, typed)
        return checked, problems, checked.mostly_unusable
    on_share(None)
    try:
        return screening.prepared(rows, spec, None, min_speakers, typed), [], False
    except MostlyUnusable as error:
        return error.rows, [], True


def _backbone(config: Config) -> backbones.Backbone:
    """What "auto" takes is not known before the run, so a stand-in has its letters."""
    if config.backbone == "auto" and not config.is_english:
        return replace(recognition.ENGLISH, alphabet=AnyLetters(frozenset(), config.language))
    backbone = _named(config.backbone)
    return backbone.speaking(language_of(config, backbone))


def _named(name: str) -> backbones.Backbone:
    if name in ("auto", *recognition.ENGLISH_NAMES) or (name == PARAKEET and needs_download(name)):
        return recognition.ENGLISH
    try:
        return families.find(name, download=False)
    except InputError as error:
        if Path(name).expanduser().is_dir():
            raise
        raise InputError(
            f"The backbone {name!r} is not usable from this machine, and check downloads nothing. "
            "Give its folder, or leave it out to check for English."
        ) from error


def _rows_of_site(rows: list[Row], site: str) -> list[Row]:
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


def _with_progress(rows: list[Row], on_share: OnShare) -> Iterator[Row]:
    every = max(1, len(rows) // 100)
    for done, row in enumerate(rows):
        if done % every == 0:
            on_share(done / len(rows))
        yield row
    on_share(1.0)
