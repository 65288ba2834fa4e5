"""Reading and checking all that the coordinator can see, before any screening."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import absolute, cache_root
from fcpfl_app.config.keys import Config, listed
from fcpfl_app.config.specs import split_spec
from fcpfl_app.corpus import checks, groups
from fcpfl_app.corpus.manifest import SERVER, Row, read_manifest
from fcpfl_app.corpus.targets import with_scores
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.screening import extraction, references, usable
from fcpfl_app.screening.extraction import Tools
from fcpfl_app.screening.names import Paradigm, Source, needs_backbone, text_will_do
from fcpfl_app.speech import families, sentences

_GROUPS = "sex,age:20"  # unless group-by names others


@dataclass(frozen=True)
class Inputs:
    paradigms: list[Paradigm]
    tools: Tools  # its source is None until real sites have said what they hold
    groupings: list[groups.Grouping]
    rows: CheckedRows  # none with real sites

    @property
    def site_names(self) -> list[str]:
        return sorted({utterance.row.site for utterance in self.rows.usable} - {SERVER})


def load(config: Config, *, simulated: bool) -> Inputs:
    paradigms = [name for name in config.paradigm_names if simulated or name != "centralised"]
    if not paradigms:
        raise InputError("centralised pools the sites' speech, so it runs only in simulation.")
    if config.leave_one_site_out is True and "federated" not in paradigms:
        raise InputError("leave-one-site-out tests a federated model. Add federated to paradigms.")
    extraction.require(config.feature_set_names)
    groupings = groups.parse(listed(config.group_by or _GROUPS))
    rows = _simulated_rows(config, groupings) if simulated else CheckedRows([], [])
    used = checks.at_sites([utterance.row for utterance in rows.usable])
    source = source_of(config, _lacking(used, "text"), _lacking(used, "recorded")) if used else None
    return Inputs(paradigms, tools_for(config, source), groupings, rows)


def _lacking(rows: list[Row], attribute: str) -> str:
    return next((row.where for row in rows if not getattr(row, attribute)), "")


def source_of(config: Config, untyped: str, unrecorded: str) -> Source | None:
    """One for all sites, or the source itself could tell the labels apart.

    The arguments name a place that lacks text, and one that lacks audio, if there is any.
    """
    if "transcript" not in config.feature_set_names:
        return None
    if config.transcripts != "recogniser" and not untyped:
        return "manifest"
    if config.transcripts != "manifest" and not unrecorded:
        return "recogniser"
    lacks = [f"{untyped} lacks text"] * (config.transcripts != "recogniser")
    lacks += [f"{unrecorded} lacks audio"] * (config.transcripts != "manifest")
    raise InputError(
        f"{', and '.join(lacks)}. All transcripts must come from one source, so fill that in, "
        "remove the row, or change the transcripts key."
    )


def tools_for(config: Config, source: Source | None) -> Tools:
    names = config.feature_set_names
    hears = any(needs_backbone(name, source) for name in names)
    embeds = "transcript" in names and config.sentence_model != "none"
    return Tools(
        families.find(config.backbone) if hears else None,
        source,
        sentences.find(config.sentence_model) if embeds else None,
    )


def _simulated_rows(config: Config, groupings: list[groups.Grouping]) -> CheckedRows:
    if not config.manifest:
        raise InputError("The demo corpus has no diagnoses. Give screening a manifest.")
    path = absolute(Path(config.manifest))
    rows = with_scores(read_manifest(path, "screening", labelled=not config.target), config.target)
    for grouping in groupings if config.group_by else ():
        check_choice(f"column of {path}", grouping.column, list(rows[0].others))
    for row, grouping in itertools.product(rows, groupings):
        references.age_of(row)
        references.group_of(grouping, row)
    cache = Cache(cache_root(), config.cache_gb)
    typed = text_will_do(config.feature_set_names)
    checked = usable.prepared(rows, split_spec(config), cache, config.min_speakers, typed)
    checks.check_screening(path, checked, config.min_speakers, config.target)
    return checked
