"""Settling `backbone = "auto"`: the best stock model that everyone in the run can train."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import points
from fcpfl_app.coordinator.run_folder import CHOICE
from fcpfl_app.protocol.backbones import HeldBackbone
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.speech import stock
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.hub import NotDownloaded
from fcpfl_app.speech.memory import Machine

PROCESSES = 2  # a simulation's coordinator and its worker, or a coordinator and Flower's server
_FORMAT = 1
_SAME_SIZE = 0.02  # the same weights differ a little from one file format to another
_SHARE = "have every site list one in site.toml and fetch it with `fcpfl deploy download`"
Holdings = Mapping[str, Sequence[HeldBackbone]]  # by real site
Fetch = Callable[[str], Backbone]


class _Obstacle(NamedTuple):
    clause: str  # follows the model's name
    cure: str


class Choice(Value):
    name: str
    reason: str

    def save(self, folder: Path) -> None:
        write_versioned(folder / CHOICE, _FORMAT, self.model_dump())


def recorded(folder: Path, backbone: str) -> Choice | None:
    """Why "auto" took `backbone` for the run in `folder`, if it did."""
    if not (folder / CHOICE).exists():
        return None
    choice = Choice.model_validate(read_versioned(folder / CHOICE, _FORMAT))
    return choice if choice.name == backbone else None


def is_open(config: Config) -> bool:
    return config.backbone == "auto" and config.swept_key != "backbone"


def heaviest_tuning(config: Config, catalogue: Catalogue) -> Literal["lora", "full"]:
    """That of the method, or the value in a sweep, which needs the most memory."""
    tunings = {
        catalogue[name].tuning or point.tuning
        for _, point in points(config, catalogue)
        for name in point.method_names
        if catalogue[name].training != "none"
    }
    return "full" if "full" in tunings else "lora"


def own_tuning(config: Config, catalogue: Catalogue) -> Literal["none", "lora", "full"]:
    """What this machine needs memory for. A coordinator without speech only loads the model."""
    return heaviest_tuning(config, catalogue) if config.manifest else "none"


def choose(
    config: Config, catalogue: Catalogue, machine: Machine, fetch: Fetch, sites: Holdings
) -> Choice:
    """A model is fetched only once nothing else speaks against it."""
    models, tuning = stock.ranked(english=config.is_english), own_tuning(config, catalogue)
    spoken = "English" if config.is_english else f"the language {config.language!r}"
    # A site with none of them fails when it enrols, and the quorum decides whether the run goes on.
    able = {s: held for s, held in sites.items() if any(_copies(m, held) for m in models)}
    passed: dict[_Obstacle, list[str]] = {}
    for model in models:
        obstacle = (
            _of_settings(model, config, catalogue)
            or _at_sites(model, able or sites)
            or _of_memory(model, machine, tuning)
            or _once_fetched(model, fetch, able)
        )
        if not obstacle:
            return Choice(name=model.name, reason=_reason(spoken, passed, sites, able))
        passed.setdefault(obstacle, []).append(model.name)
    raise InputError(
        f"No stock recogniser for {spoken} can be used ({'; '.join(_clauses(passed))}), so "
        f"{next(iter(passed)).cure}, or set backbone to a model's name or folder."
    )


def _clauses(passed: Mapping[_Obstacle, list[str]]) -> list[str]:
    return [
        f"{'each of ' * (len(names) > 1)}{', '.join(names)} {obstacle.clause}"
        for obstacle, names in passed.items()
    ]


def _reason(
    spoken: str, passed: Mapping[_Obstacle, list[str]], sites: Holdings, able: Holdings
) -> str:
    without = sorted(set(sites) - set(able))
    who = "the other sites hold" if without else "every site allows and holds"
    limit = f" that {who}" if sites else " that can be used here" if passed else ""
    since = f", since {'; '.join(_clauses(passed))}" if passed else ""
    lacking = f"No suitable model is at {', '.join(without)}. " if without else ""
    return f"{lacking}It is the best recogniser for {spoken}{limit}{since}."


def _of_settings(model: stock.Stock, config: Config, catalogue: Catalogue) -> _Obstacle | None:
    configs = [point for _, point in points(config, catalogue)]
    if not model.ctc and any(point.decoder_files for point in configs):
        return _Obstacle("takes no language-model or vocabulary", "leave those keys out")
    if not model.ctc and any(point.site_phrases for point in configs):
        return _Obstacle("takes no site-phrases", "leave that key out")
    names = [name for point in configs for name in point.method_names]
    if not model.ctc and (needy := [name for name in names if catalogue[name].needs_posteriors]):
        clause = f"gives no probability for each frame, which {needy[0]} needs"
        return _Obstacle(clause, "name the methods without it")
    return None


def _copies(model: stock.Stock, held: Sequence[HeldBackbone]) -> list[HeldBackbone]:
    """Those that may be this model. Only its digest can tell, and that needs its files."""
    return [
        copy
        for copy in held
        if copy.model_type == model.model_type
        and abs(copy.stored_bytes / model.weight_bytes - 1) <= _SAME_SIZE
    ]


def _at_sites(model: stock.Stock, sites: Holdings) -> _Obstacle | None:
    copies = {site: _copies(model, held) for site, held in sorted(sites.items())}
    if lacking := [site for site, found in copies.items() if not found]:
        return _Obstacle(f"is missing or not allowed at {', '.join(lacking)}", _SHARE)
    if small := [s for s, found in copies.items() if not any(c.fits_memory for c in found)]:
        cure = "give every site a smaller model"
        return _Obstacle(f"needs more memory than there is at {', '.join(small)}", cure)
    return None


def _of_memory(model: stock.Stock, machine: Machine, tuning: str) -> _Obstacle | None:
    shortage = machine.shortage(model.weight_bytes, tuning)
    return _Obstacle(shortage, "use a larger machine") if shortage else None


def _once_fetched(model: stock.Stock, fetch: Fetch, sites: Holdings) -> _Obstacle | None:
    try:
        backbone = fetch(model.name)
    except NotDownloaded:
        return _Obstacle("could not be downloaded", "check the connection and the disk's space")
    if other := [s for s, held in sites.items() if all(c.digest != backbone.digest for c in held)]:
        return _Obstacle(f"differs from the copy at {', '.join(sorted(other))}", _SHARE)
    return None
