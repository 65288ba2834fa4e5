"""Bayesian search over the paper's Table 2, a batch of trials at a time."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.distributions import FloatDistribution as Real
from optuna.distributions import IntDistribution as Whole

from fcpfl_app.base import seeds
from fcpfl_app.screening.names import Model, Paradigm, Settings

_OWN: dict[Model, dict[str, BaseDistribution]] = {
    "xgboost": {
        "steps": Whole(2, 200),
        "learning_rate": Real(1e-5, 1, log=True),
        "colsample_bytree": Real(0.01, 1),
        "max_depth": Whole(2, 50),
        "reg_lambda": Real(1, 10),
        "subsample": Real(0.01, 1),
    },
    # Each level of each tree is an exchange, so they are few and shallow. Nothing is sampled, so
    # that sums over the sites give the very trees that pooled rows would.
    "xgboost-histogram": {
        "steps": Whole(5, 30),
        "learning_rate": Real(0.05, 1, log=True),
        "max_depth": Whole(1, 3),
        "reg_lambda": Real(1, 30, log=True),
    },
    "mlp": {
        "steps": Whole(1, 15),
        "learning_rate": Real(1e-5, 0.1, log=True),
        "batch_size": CategoricalDistribution([8, 16, 32, 64]),
        "layers": CategoricalDistribution(
            ["16x8", "32x16", "32x32", "64x32", "64x64", "128x64", "512x64"]
        ),
        "dropout": Real(0.1, 0.4),
        "weight_decay": Real(1e-6, 1e-3, log=True),
        # In every paradigm, or federating would seem to help merely by training for longer.
        "rounds": Whole(1, 20),
    },
}
_FEDERATED: dict[str, BaseDistribution] = {
    "site_fraction": CategoricalDistribution([0.33, 0.66, 1.0]),
    "rounds": Whole(1, 20),
}


def space(model: Model, paradigm: Paradigm, labelled: bool = True) -> dict[str, BaseDistribution]:
    """What the paradigms share comes first, so that they draw the same random trials."""
    found = {"class_weight_exponent": Real(0, 1.5), **_OWN[model]} if labelled else {**_OWN[model]}
    if paradigm in ("federated", "personalised") and model != "xgboost-histogram":
        found |= _FEDERATED
    return found | ({"personal_steps": Whole(1, 20)} if paradigm == "personalised" else {})


def untuned(model: Model, paradigm: Paradigm) -> Settings:
    """The libraries' usual values. They are every search's first trial."""
    shared, own = paradigm in ("federated", "personalised"), 10 * (paradigm == "personalised")
    if model == "xgboost-histogram":
        return Settings(model=model, steps=30, learning_rate=0.3, max_depth=2, personal_steps=own)
    steps, rate = (100, 0.3) if model == "xgboost" else (6, 1e-3)
    rounds = 5 if shared or model == "mlp" else 1
    return Settings(model=model, steps=steps, learning_rate=rate, rounds=rounds, personal_steps=own)


def under_noise(paradigm: Paradigm) -> Settings:
    """Each step needs more noise, so a shared network takes few and long ones."""
    usual = untuned("mlp", paradigm)
    brief = {"steps": 2, "learning_rate": 0.03}
    return usual if paradigm == "local" else usual.model_copy(update=brief)


def propose(
    model: Model,
    paradigm: Paradigm,
    past: Sequence[tuple[Settings, float]],
    count: int,
    seed: int,
    labelled: bool = True,
) -> list[Settings]:
    """The next trials. They depend only on the arguments, so a search can resume anywhere."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges, study = space(model, paradigm, labelled), optuna.create_study(direction="maximize")
    for settings, score in past:
        params = settings.model_dump(include=set(ranges))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=score))
    proposed = [] if past else [untuned(model, paradigm)]
    while len(proposed) < count:
        number = len(past) + len(proposed)
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=max(2, count), seed=seeds.derive(seed, "trial", number)
        )
        drawn: dict[str, Any] = study.ask(ranges).params
        proposed.append(Settings(model=model, **drawn))
    return proposed
