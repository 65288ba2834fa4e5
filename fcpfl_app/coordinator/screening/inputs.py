"""Reading and checking all that the coordinator can see, before any screening."""

from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import absolute, cache_root
from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import split_spec
from fcpfl_app.corpus import checks
from fcpfl_app.corpus.manifest import SERVER, read_manifest
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.screening import extraction, references, usable
from fcpfl_app.screening.names import Paradigm, needs_backbone
from fcpfl_app.speech import backbone as backbones
from fcpfl_app.speech import families


@dataclass(frozen=True)
class Inputs:
    paradigms: list[Paradigm]
    backbone: backbones.Backbone | None
    rows: CheckedRows  # none with real sites

    @property
    def site_names(self) -> list[str]:
        return sorted({utterance.row.site for utterance in self.rows.usable} - {SERVER})


def load(config: Config, *, simulated: bool) -> Inputs:
    paradigms = [name for name in config.paradigm_names if simulated or name != "centralised"]
    if not paradigms:
        raise InputError("centralised pools the sites' speech, so it runs only in simulation.")
    extraction.require(config.feature_set_names)
    rows = _simulated_rows(config) if simulated else CheckedRows([], [])
    embeds = any(map(needs_backbone, config.feature_set_names))
    return Inputs(paradigms, families.find(config.backbone) if embeds else None, rows)


def _simulated_rows(config: Config) -> CheckedRows:
    if not config.manifest:
        raise InputError("The demo corpus has no diagnoses. Give screening a manifest.")
    path = absolute(Path(config.manifest))
    rows = read_manifest(path, "screening")
    for row in rows:
        references.age_of(row)
    cache = Cache(cache_root(), config.cache_gb)
    checked = usable.prepared(rows, split_spec(config), cache, config.min_speakers)
    checks.check_screening(path, checked, config.min_speakers)
    return checked
