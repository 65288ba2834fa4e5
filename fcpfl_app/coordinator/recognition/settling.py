"""What a config leaves to "auto", settled in the ServerApp before a study begins."""

from functools import partial

from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import decoder_spec, language_of, split_spec
from fcpfl_app.coordinator import downloads
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition import choice, inputs, pace
from fcpfl_app.corpus import splits
from fcpfl_app.protocol.backbones import ListBackbonesReply, ListBackbonesRequest
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.speech import families, memory
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.stock import WAV2VEC2


def _machine(config: Config) -> memory.Machine:
    return memory.Machine(memory.host_bytes(), memory.cards(config.device), choice.PROCESSES)


def with_backbone(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> Config:
    """For the whole run. The launcher has chosen already, unless the sites must be asked."""
    progress = nodes.progress
    if choice.is_open(config):
        inputs.manifest_rows(config, catalogue, simulated=bool(nodes.simulated))
        chosen = _choose(nodes, config, catalogue)
        chosen.save(progress.folder)
        config = config.model_copy(update={"backbone": chosen.name})
    if found := choice.recorded(progress.folder, config.backbone):
        progress.say(f"The backbone is {found.name}. {found.reason}")
    return config


def _choose(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> choice.Choice:
    if nodes.simulated and not config.manifest:
        return choice.Choice(name=WAV2VEC2, reason="The demo keeps to a small model.")
    progress = nodes.progress
    progress.update(activity="Choosing the backbone")
    sites = {} if nodes.simulated else _holdings(nodes, config, catalogue)
    fetch = partial(downloads.fetch, folder=progress.folder, say=progress.say)
    return choice.choose(config, catalogue, _machine(config), fetch, sites)


def _holdings(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> choice.Holdings:
    cohort, tuning = Cohort(nodes, config, ()), choice.heaviest_tuning(config, catalogue)
    requests = [
        ListBackbonesRequest(site=site, tuning=tuning, device=config.device)
        for site in cohort.names
    ]
    return {site: reply.held for site, reply in cohort.ask(requests, ListBackbonesReply).items()}


def for_study(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> Config:
    """For one study, whose backbone is named: its language is settled and its memory checked."""
    progress, simulated = nodes.progress, bool(nodes.simulated)
    inputs.manifest_rows(config, catalogue, simulated=simulated)
    backbone, machine = families.find(config.backbone), _machine(config)
    tuning = choice.own_tuning(config, catalogue)
    machine.check(config.backbone, memory.weight_bytes(backbone), tuning)
    language, notes = language_of(config, backbone), []
    if simulated and splits.replaces_column(inputs.given_rows(config), split_spec(config)):
        notes.append(f"Warning: {splits.column_warning(config.split_by)}")
    if language is None and config.language == "auto":
        notes.append(
            f"Warning: the letters of {config.backbone} are not English, so only what it can "
            'write is scored. Set language to the code of your language, such as "de".'
        )
    if config.decoder == "beam" and not isinstance(backbone, CtcBackbone):
        notes.append(f"{config.backbone} decodes in its own way, without a beam search.")
    elif (config.decoder, config.language_model) == ("beam", "auto") and not (
        decoder_spec(config, backbone.speaking(language)).language_model
    ):
        notes.append(
            "The built-in language model is English, so beam search runs without one. "
            "Set language-model to a file in your language."
        )
    for note in notes:
        progress.say_once(note)
    return config.model_copy(update={"language": language or "none"})


def announce_time(nodes: NodeDirectory, config: Config) -> None:
    """Have the next plan of work said as a time."""
    progress = nodes.progress

    def say(work: float) -> None:
        progress.on_plan = lambda work: None
        if work:
            progress.say(pace.estimate(work, config, simulated=bool(nodes.simulated)))

    progress.on_plan = say
