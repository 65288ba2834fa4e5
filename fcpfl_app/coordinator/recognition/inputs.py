"""Reading and checking all that the coordinator can see, before any training."""

from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root
from fcpfl_app.config.keys import Config, listed
from fcpfl_app.config.specs import decoder_spec, language_of, split_spec
from fcpfl_app.corpus import checks, demo, groups, splits
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER, Row, read_manifest
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech import families
from fcpfl_app.speech.backbone import Backbone, CtcBackbone
from fcpfl_app.speech.decoder_spec import DecoderSpec


@dataclass(frozen=True)
class Inputs:
    backbone: Backbone  # speaking the run's language
    cache: Cache
    groupings: list[groups.Grouping]
    rows: CheckedRows  # in simulation, every site's; otherwise the coordinator's
    decoder: DecoderSpec  # with its default weights
    dev_from_train: bool = field(default=False, kw_only=True)  # see dev_rows.py
    fold: int = field(default=0, kw_only=True)  # see folds.py

    @property
    def utterances(self) -> list[Utterance]:
        return self.rows.usable

    @property
    def own(self) -> list[Utterance]:
        """Those that the coordinator trains on."""
        return [u for u in self.utterances if (u.row.site, u.row.split) == (SERVER, "train")]

    @property
    def site_names(self) -> list[str]:
        return sorted({utterance.row.site for utterance in self.utterances} - {SERVER})


def given_rows(config: Config) -> list[Row]:
    """A simulation's rows, before any is given a site or a split."""
    return read_manifest(demo.or_demo(config.manifest))


def manifest_rows(
    config: Config, catalogue: Catalogue, *, simulated: bool, fold: int = 0
) -> list[Row]:
    """With the checks that need no backbone, so that a mistake here costs no download."""
    _check_personalising(config, catalogue)
    groupings = groups.parse(listed(config.group_by))
    spec = split_spec(config).model_copy(update={"fold": fold})
    if simulated:
        rows = splits.assign(given_rows(config), spec, config.min_speakers)
        checks.check_recognition(rows, groupings, spec)
        return rows
    if spec.split_by == splits.LEAVE_ONE_OUT:
        raise InputError(
            f"{spec.split_by} would send out each patient's own score, so it runs only in "
            'simulation. Set split-by = "speaker".'
        )
    rows = splits.at_coordinator(_own_rows(config.manifest), spec)
    if pooled := [name for name in config.method_names if catalogue[name].training == "pooled"]:
        raise InputError(f"{pooled[0]} pools the sites' speech, so it runs only in simulation.")
    return rows


def _check_personalising(config: Config, catalogue: Catalogue) -> None:
    if config.site_phrases and config.personalise == "none":
        raise InputError(
            'site-phrases is one of a site\'s own parts, so set personalise to "site" or "patient".'
        )
    if config.site_phrases and config.decoder == "greedy":
        raise InputError(
            'site-phrases has no effect when decoder is "greedy", so set decoder to "beam" or '
            "leave it out."
        )
    names = config.method_names
    if config.personalise != "none" and not any(catalogue[n].takes_own_parts for n in names):
        raise InputError(
            f"personalise has no effect on {', '.join(names)}. Add a federated method or alone, "
            "or leave it out."
        )


def load(config: Config, catalogue: Catalogue, *, simulated: bool, fold: int = 0) -> Inputs:
    """The cheap checks come first, so that most mistakes are answered at once."""
    groupings = groups.parse(listed(config.group_by))
    methods = [catalogue[name] for name in config.method_names]
    rows = manifest_rows(config, catalogue, simulated=simulated, fold=fold)
    cache = Cache(cache_root(), config.cache_gb)
    backbone = families.find(config.backbone)
    backbone = backbone.speaking(language_of(config, backbone))
    if config.frozen_layers >= backbone.layers:
        raise InputError(
            f"frozen-layers is {config.frozen_layers}, and the backbone has {backbone.layers} "
            "layers. Leave at least one to train."
        )
    for method in methods:
        if method.needs_posteriors and not isinstance(backbone, CtcBackbone):
            raise InputError(
                f"{method.name} needs a probability for each frame, which {config.backbone} does "
                "not give, so choose a CTC backbone or name the methods without it."
            )
    if config.site_phrases and not isinstance(backbone, CtcBackbone):
        raise InputError(
            "site-phrases has no effect on Whisper, which decodes in its own way, so choose a CTC "
            "backbone or leave it out."
        )
    decoder = decoder_spec(config, backbone)
    checked = usable_rows(rows, cache, backbone).or_refuse()
    checks.check_coordinator(checked)
    return Inputs(backbone, cache, groupings, checked, decoder, fold=fold)


def _own_rows(manifest: str) -> list[Row]:
    rows = read_manifest(Path(manifest)) if manifest else []
    return [row for row in rows if row.site in ("", SERVER)]
