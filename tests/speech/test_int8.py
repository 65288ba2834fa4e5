"""Products in 8 bits, held to those in 32."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app import evaluate, load
from fcpfl_app.recognition import training
from fcpfl_app.speech import families, hardware, int8
from fcpfl_app.speech.cpu_kernels import Frozen
from tests.builders import rows_of
from tests.checks import distance
from tests.recognition.test_training import examples
from tests.speech.test_parakeet import SPEC
from tests.speech.test_prefetch import STEADY


@pytest.fixture
def products(monkeypatch):
    """Counts them. On any other processor they are slow, but still right."""
    calls, multiply = [], torch._int_mm
    monkeypatch.setattr(int8, "is_native", lambda device: True)
    monkeypatch.setattr(torch, "_int_mm", lambda *pair: calls.append(1) or multiply(*pair))
    return calls


@given(st.integers(1, 9), st.integers(0, 99), st.booleans())
def test_a_product_and_its_gradient_are_near_whatever_each_rows_size(count, seed, biased):
    torch.manual_seed(seed)
    weight, bias = torch.randn(48, 64) * torch.rand(48, 1), torch.randn(48) * biased
    sizes = 10.0 ** torch.randint(-4, 4, (count, 1))
    rows, gradient = (
        (torch.randn(count, 64) * sizes).requires_grad_(),
        torch.randn(count, 48) * sizes,
    )
    with int8.products(True):
        found = Frozen(weight, bias if biased else None)(rows)
    found.backward(gradient)
    for ours, exact in ((found - bias, rows @ weight.T), (rows.grad, gradient @ weight)):
        errors = (ours - exact).norm(dim=1) / exact.norm(dim=1)
        assert 1e-4 < errors.min() <= errors.max() < 0.03


def test_silence_gives_the_bias():
    with int8.products(True):
        assert Frozen(torch.ones(2, 3), torch.ones(2))(torch.zeros(1, 3)).tolist() == [[1, 1]]


@pytest.mark.parametrize("family", ["parakeet", "wav2vec2"])
def test_training_goes_where_it_does_in_fp32(tiny_models, products, family):
    recogniser = families.find(str(tiny_models[family])).load(SPEC, "cpu")
    start, batch = recogniser.initial_weights(0), examples(recogniser)
    exact = training.train(recogniser, start, batch, STEADY, 0).weights
    assert not products
    rounded = STEADY.model_copy(update={"precision": "int8"})
    ours = training.train(recogniser, start, batch, rounded, 0).weights
    assert 0 < distance([ours], [exact]) < 0.5 * distance([start], [exact])


def test_a_stock_model_hears_in_int8_only_when_asked(tiny_models, corpus, products):
    model = tiny_models["parakeet"]
    exact = evaluate(model, corpus, decoder="greedy")
    assert not products
    rounded = evaluate(model, corpus, decoder="greedy", precision="int8")
    assert rounded.cer == pytest.approx(exact.cer, abs=0.03)
    assert (exact.precision, rounded.precision) == ("fp32", "int8")
    assert products


def test_routing_stays_exact(tiny_models, products):
    recogniser = families.find(str(tiny_models["parakeet"])).load(SPEC, "cpu")
    recogniser.hears_in_int8 = True
    states = [recogniser.frozen_states(np.random.default_rng(0).normal(size=9000).astype("f"))]
    recogniser.posteriors(recogniser.pretrained, states, None)
    assert not products


def test_without_the_operator_it_says_so_and_runs_in_fp32(tiny, corpus, monkeypatch):
    monkeypatch.delattr(torch, "_int_mm")
    notes, recording = [], rows_of(corpus)[0]["audio"]
    model = load(tiny, precision="int8", decoder="greedy", progress=notes.append)
    assert model.transcribe(recording) == load(tiny, decoder="greedy").transcribe(recording)
    assert any("runs in fp32" in str(note) for note in notes)
    cpu = torch.device("cpu")
    assert hardware.trains_in_bf16("int8", cpu) == hardware.trains_in_bf16("auto", cpu)
