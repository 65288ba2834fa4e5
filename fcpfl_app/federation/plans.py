"""From the run config and a method to what the sites are told."""

from dataclasses import replace

from fcpfl_app import seeds
from fcpfl_app.asr.spec import ModelSpec, Recipe
from fcpfl_app.config import Config
from fcpfl_app.federation.inputs import Inputs, protocol_of
from fcpfl_app.federation.messages import Setting
from fcpfl_app.federation.strategy import Plan
from fcpfl_app.method import Method

_LEARNING_RATES = {"lora": 1e-3, "full": 3e-5}


def plan_for(method: Method, config: Config, inputs: Inputs, repeat: int = 0) -> Plan:
    tuning = method.tuning or config.tuning
    # A rate chosen for whole models would cripple a method that always trains adapters.
    rate = config.learning_rate if tuning == config.tuning else "auto"
    setting = Setting(
        protocol=protocol_of(config),
        model=ModelSpec(
            backbone=config.backbone,
            tuning=tuning,
            frozen_layers=config.frozen_layers,
            lora_rank=config.lora_rank,
        ),
        backbone_digest=inputs.backbone.digest,
        device=config.device,
        cache_gb=config.cache_gb,
    )
    recipe = Recipe(
        epochs=config.local_epochs,
        learning_rate=_LEARNING_RATES[tuning] if rate == "auto" else rate,
        batch_seconds=config.batch_seconds,
        dropout=config.dropout,
        layer_drop=config.layer_drop,
        trim_silence=config.trim_silence,
        precision=config.precision,
        proximal=config.proximal_mu if method.proximal else 0.0,
    )
    return Plan(
        replace(method, tuning=tuning),
        setting,
        recipe,
        config.site_fraction if method.joins else 1.0,  # a site on its own sits no round out
        inputs.groupings,
        seeds.derive(config.seed, "repeat", repeat),
        # A warm-up at the sites is federated, so one that trains alone must do without it.
        config.warmup_epochs if method.sharing == "site" and not inputs.own else 0,
    )
