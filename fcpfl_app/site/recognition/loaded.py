"""The one recogniser that a site's process keeps loaded."""

from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.speech import hardware
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec

# Simulated sites share a process, and so this. It carries nothing from one to the next: every
# request loads its own weights over the frozen backbone.
_loaded: dict[tuple[str, ModelSpec, str], Recogniser] = {}


def runner_for(spec: ModelSpec, data: SiteData) -> Runner:
    key = (data.backbone.digest, spec, data.device)
    if key not in _loaded:
        _loaded.clear()
        hardware.release_memory()
        hardware.tune_memory()
        hardware.keep_to_share_of_card()
        _loaded[key] = data.backbone.load(spec, data.device)
    return Runner(_loaded[key], data.cache)
