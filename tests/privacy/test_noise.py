"""The mechanism of differential privacy, against its equations."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.privacy import noise as mechanism
from fcpfl_app.privacy.noise import Noise
from fcpfl_app.protocol.messages import Request
from fcpfl_app.screening import mlp, search
from fcpfl_app.screening.cases import Cases
from fcpfl_app.site.budget import Budget, BudgetError, RunBudget

NOISE = Noise(epsilon=8, delta=1e-5, steps=1, multiplier=1.5, rate=1, clip=0.2)


def renyi_epsilon(multiplier, rate, steps, delta):
    """Mironov et al. (2019), integrated numerically, with the conversion of Balle et al. (2020)."""

    def epsilon(order):
        def integrand(x):
            ratio = 1 - rate + rate * math.exp((2 * x - 1) / (2 * multiplier**2))
            return math.exp(stats.norm.logpdf(x, 0, multiplier) + order * math.log(ratio))

        moment = integrate.quad(integrand, -12 * multiplier, order + 12 * multiplier, limit=200)[0]
        renyi = steps * math.log(moment) / (order - 1)
        return renyi + math.log(1 - 1 / order) - math.log(delta * order) / (order - 1)

    return optimize.minimize_scalar(epsilon, bounds=(1.1, 25), method="bounded").fun


@pytest.mark.parametrize(("epsilon", "rate", "steps"), [(1, 0.25, 40), (3, 1, 2), (8, 0.05, 500)])
def test_epsilon_agrees_with_an_independent_calculation(epsilon, rate, steps):
    found = mechanism.calibrated(epsilon, 1e-5, steps, rate, 1.0)
    spent = mechanism.epsilon_of([(found.multiplier, rate, steps)], 1e-5)
    assert 0.99 * epsilon < spent <= epsilon
    assert spent == pytest.approx(renyi_epsilon(found.multiplier, rate, steps, 1e-5), rel=0.005)


def test_an_epsilon_that_no_noise_can_reach_is_an_error():
    with pytest.raises(InputError, match="No noise suits"):
        mechanism.calibrated(1e-4, 1e-5, 10, 1, 1)


def test_the_noise_is_normal_with_the_stated_scale_and_follows_no_seed():
    def draw():
        np.random.seed(0)
        return mechanism.noisy_sum(NOISE, 0, 200_000, None)

    first = draw()
    assert first.std() == pytest.approx(1.5 * 0.2, rel=0.01)  # six standard errors
    assert stats.kstest(first, "norm", (0, 0.3)).pvalue > 1e-9
    assert abs(np.corrcoef(first, draw())[0, 1]) < 0.015


def test_patients_are_sampled_at_the_stated_rate():
    asked = []
    sampled = NOISE.model_copy(update={"rate": 0.25})
    mechanism.noisy_sum(sampled, 20_000, 1, lambda patient: asked.append(patient) or np.ones(1))
    assert len(set(asked)) == len(asked) == pytest.approx(5000, abs=400)


@pytest.mark.parametrize("seed", range(5))
def test_replacing_a_patient_moves_the_networks_sum_by_twice_the_clip_at_most(monkeypatch, seed):
    random, released = np.random.default_rng(seed), []
    monkeypatch.setattr(mechanism, "_gaussian", np.zeros)
    monkeypatch.setattr(mlp._AdamW, "step", lambda self, total: released.append(total))
    settings = search.under_noise("federated").model_copy(update={"steps": 1})
    model, speakers = mlp.Mlp().start(settings, 6, 3, seed), np.repeat(np.arange(8), 3)
    values, labels = random.normal(size=(24, 6)), speakers % 3
    others = speakers != 4
    for recordings, scale in [(0, 1), (3, 1), (200, 1e4), (2, np.nan)]:
        cases = Cases(
            np.vstack([values[others], scale * random.normal(size=(recordings, 6))]),
            np.append(labels[others], random.integers(0, 3, recordings)),
            np.append(speakers[others], [4] * recordings),
            3,
        )
        mlp.train_with_noise(model, cases, settings, np.array([1, 1, 0.9]), NOISE)
    without, *present = released
    assert all(np.linalg.norm(total - without) <= NOISE.clip * (1 + 1e-9) for total in present)
    assert 0.5 * NOISE.clip < np.linalg.norm(present[0] - present[1]) <= 2 * NOISE.clip


def test_the_budget_holds_across_runs_and_a_run_that_cannot_finish_does_not_start(tmp_path):
    noise = mechanism.calibrated(3, 1e-5, 2, 1, 1)
    for _ in range(2):
        Budget(tmp_path, 4).spend("first", noise, 1)
    with pytest.raises(BudgetError, match="its own dp-epsilon"):
        Budget(tmp_path, 4).spend("first", noise, 1)
    with pytest.raises(BudgetError, match=r"epsilon to 4\.4"):
        Budget(tmp_path, 4).spend("second", noise, 1)
    assert Budget(tmp_path).spent() == pytest.approx(3, rel=0.01)


def test_nothing_leaves_unrecorded_and_nothing_is_spent_twice(tmp_path, monkeypatch):
    noise = mechanism.calibrated(3, 1e-5, 1, 1, 1)
    budget = RunBudget(Budget(tmp_path), "r", tmp_path)

    def answer(train, start=0.0):
        sent = {SHARED: {"x": np.full(2, start)}}
        return budget.once(Request(site="a", noise=noise), sent, 1, train)["x"].tolist()

    with pytest.raises(ZeroDivisionError):
        answer(lambda: 1 / 0)
    with monkeypatch.context() as full_disk:
        full_disk.setattr("fcpfl_app.site.budget.write_versioned", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            answer(lambda: {"x": np.zeros(2)})
    assert budget.spent(1e-5) == 0
    assert answer(lambda: {"x": np.ones(2)}) == answer(lambda: 1 / 0) == [1, 1]
    assert budget.spent(1e-5) == pytest.approx(3, rel=0.01)
    with pytest.raises(BudgetError):
        answer(lambda: 1 / 0, start=1.0)
