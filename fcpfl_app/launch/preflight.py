"""What the ServerApp would refuse is refused here, before Flower starts and models are fetched."""

import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fcpfl_app.base.errors import NO_GPU, InputError, RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import points
from fcpfl_app.config.specs import own_decoder
from fcpfl_app.coordinator import downloads, tracking
from fcpfl_app.coordinator.recognition import choice, inputs
from fcpfl_app.coordinator.screening import inputs as screening_inputs
from fcpfl_app.corpus import row_languages
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.screening.names import Source, needs_backbone
from fcpfl_app.speech import hub, memory
from fcpfl_app.speech.stock import STOCK

# In another process, so that this one does not hold torch's memory for the whole run.
_PROBE = (
    "from torch import cuda; count = cuda.device_count() * cuda.is_available(); "
    "print('cards', *(cuda.get_device_properties(n).total_memory for n in range(count)))"
)


@dataclass(frozen=True)
class Ready:
    config: Config
    sites: int  # to simulate
    machine: memory.Machine
    chosen: choice.Choice | None = None
    models: tuple[tuple[str, int, str], ...] = ()  # each one's name, bytes of weights and tuning
    files: tuple[Path, ...] = ()  # some that the sites will read

    def workers_that_fit(self, machine: memory.Machine) -> int:
        """It raises if the models do not fit at all."""
        for model in self.models:
            machine.check(*model)
        sizes = [model[1:] for model in self.models] or [(0, "none")]
        return min(machine.workers_that_fit(*size) for size in sizes)


def check(config: Config, catalogue: Catalogue, simulated: bool, say: downloads.Say) -> Ready:
    if simulated:  # a SuperLink may be on another machine, whose ServerApp then checks this
        tracking.check(config)
    if config.task == "screening":
        return _screening(config, simulated, say)
    configs = [point for _, point in points(config, catalogue)]
    for point in configs:
        inputs.manifest_rows(point, catalogue, simulated=simulated)
        own_decoder(point)
    cards = max(map(_cards, {point.device for point in configs}), key=len)
    machine, chosen = memory.Machine(memory.host_bytes(), cards, choice.PROCESSES), None
    if choice.is_open(config):
        if not simulated:  # only the ServerApp can ask the sites what they hold
            return Ready(config, 0, machine)
        chosen = choice.choose(config, catalogue, machine, partial(downloads.download, say=say), {})
        config = config.model_copy(update={"backbone": chosen.name})
    sites, warnings, models, files = 0, set(), [], list[Path]()
    for _, point in points(config, catalogue):
        name, tuning = point.backbone, choice.own_tuning(point, catalogue)
        if name in STOCK and hub.needs_download(name):
            machine.check(name, STOCK[name].weight_bytes, tuning)
        models.append((name, memory.weight_bytes(downloads.download(name, say)), tuning))
        machine.check(*models[-1])
        loaded = inputs.load(point, catalogue, simulated=simulated)
        sites = max(sites, len(loaded.site_names))
        rows = [utterance.row for utterance in loaded.utterances]
        files += [loaded.backbone.folder, *_some_audio(rows)]
        warnings.add(row_languages.warning(rows, loaded.backbone.language))
    for warning in sorted(filter(None, warnings)):
        say(f"Warning: {warning}")
    return Ready(config, sites, machine, chosen, tuple(models), tuple(files))


def _screening(config: Config, simulated: bool, say: downloads.Say) -> Ready:
    source: Source | None = "recogniser" if config.transcripts == "recogniser" else None
    hears = any(needs_backbone(name, source) for name in config.feature_set_names)
    if hears and (notice := hub.download_notice(config.backbone)):
        say(notice)
    found = screening_inputs.load(config, simulated=simulated)
    cards = _cards(config.device) if found.tools.backbone and simulated else ()
    machine = memory.Machine(memory.host_bytes(), cards)
    used = [found.tools.backbone] if found.tools.backbone else []
    models = tuple((config.backbone, memory.weight_bytes(own), "none") for own in used)
    files = *(own.folder for own in used), *_some_audio(u.row for u in found.rows.usable)
    return Ready(config, len(found.site_names), machine, None, models, files)


def _some_audio(rows: Iterable[Row]) -> Iterable[Path]:
    return {row.site: row.audio for row in rows if row.recorded}.values()


def _cards(device: str) -> tuple[int, ...]:
    if device == "cpu":
        return ()
    answer = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if answer.returncode:
        raise RunError(f"PyTorch does not start. Reinstall it. It said: {answer.stderr[-300:]}")
    cards = tuple(map(int, answer.stdout.rpartition("cards")[2].split()))
    if device == "cuda" and not cards:
        raise InputError(NO_GPU)
    return cards
