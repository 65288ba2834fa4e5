"""From the run config and a method to what the sites are told."""

from dataclasses import dataclass, replace

from fcpfl_app.base import seeds
from fcpfl_app.config.keys import Config
from fcpfl_app.config.specs import split_spec, training_spec
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.privacy.noise import Noise, calibrated
from fcpfl_app.protocol.recognition import RecognitionSpec
from fcpfl_app.recognition.method import Catalogue, Method
from fcpfl_app.speech.spec import ModelSpec, TrainingSpec

_CLIP = 1.0


@dataclass(frozen=True)
class Plan:
    method: Method
    spec: RecognitionSpec
    recipe: TrainingSpec
    site_fraction: float
    groupings: list[Grouping]
    seed: int
    head_start: int = 0  # epochs added to the first round, in place of a warm-up
    server_momentum: float = 0.0
    half_updates: bool = False
    noise: Noise | None = None


def splits_for(config: Config, inputs: Inputs) -> SplitSpec:
    settled = {"dev_from_train": inputs.dev_from_train, "fold": inputs.fold}
    return split_spec(config).model_copy(update=settled)


def plan_for(method: Method, config: Config, inputs: Inputs, repeat: int = 0) -> Plan:
    tuning = method.tuning or config.tuning
    spec = RecognitionSpec(
        splits=splits_for(config, inputs),
        model=ModelSpec(
            backbone=config.backbone,
            tuning=tuning,
            frozen_layers=config.frozen_layers,
            lora_rank=config.lora_rank,
            language=inputs.backbone.language,
        ),
        backbone_digest=inputs.backbone.digest,
        device=config.device,
        cache_gb=config.cache_gb,
    )
    # A rate chosen for whole models would cripple a method that always trains adapters.
    own = config if tuning == config.tuning else config.model_copy(update={"learning_rate": "auto"})
    recipe = training_spec(
        own, inputs.backbone, tuning, config.proximal_mu if method.proximal else 0.0
    )
    averaged = method.joins and not method.needs_single_replies
    # A warm-up at the sites is federated, so one that trains alone must do without it.
    does_without = not method.warms_up or (method.sharing == "site" and not inputs.own)
    return Plan(
        replace(method, tuning=tuning),
        spec,
        recipe,
        config.site_fraction if method.joins else 1.0,  # a site on its own sits no round out
        inputs.groupings,
        seeds.derive(config.seed, "repeat", repeat),
        config.warmup_epochs if does_without else 0,
        config.server_momentum if averaged else 0.0,
        config.half_updates and tuning == "lora",  # full tuning's steps are below the rounding
    )


def noise_for(config: Config, catalogue: Catalogue, inputs: Inputs) -> Noise | None:
    """For the most rounds in which a site could send an update, over all methods and seeds."""
    if not config.dp_epsilon:
        return None
    methods = {catalogue[name] for name in config.method_names}
    warms = not inputs.own and any(m.warms_up and m.training != "none" for m in methods)
    rounds = sum(method.joins for method in methods) * config.most_rounds
    steps = config.repeats * (rounds + warms * config.warmup_epochs)
    rate = 1.0 if config.dp_sample_rate == "auto" else config.dp_sample_rate
    clip = _CLIP if config.dp_clip == "auto" else config.dp_clip
    return calibrated(config.dp_epsilon, config.dp_delta, max(1, steps), rate, clip)
