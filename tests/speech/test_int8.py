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

needs_vnni = pytest.mark.skipif(
    not int8.is_native(torch.device("cpu")), reason="int8 needs a CPU with AVX-512 VNNI"
)


@pytest.fixture
def products(monkeypatch):
    """Counts them."""
    calls, multiply = [], int8.Rounded.__call__
    monkeypatch.setattr(int8.Rounded, "__call__", lambda *pair: calls.append(1) or multiply(*pair))
    return calls


@needs_vnni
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


@needs_vnni
@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_of_one_sign_keeps_all_256_levels(sign):
    rows = sign * torch.arange(256.0)[None]
    assert torch.allclose(int8.Rounded(torch.eye(256), None)(rows), rows, atol=1e-3)


@needs_vnni
def test_a_row_that_diverged_is_not_rounded_back_to_numbers():
    found = int8.Rounded(torch.ones(2, 2), None)(torch.tensor([[1, torch.nan], [1, 1]]))
    assert found.isfinite().all(1).tolist() == [False, True]


@needs_vnni
def test_silence_gives_the_bias():
    with int8.products(True):
        assert Frozen(torch.ones(2, 3), torch.ones(2))(torch.zeros(1, 3)).tolist() == [[1, 1]]


@needs_vnni
@pytest.mark.parametrize("family", ["parakeet", "wav2vec2"])
def test_training_goes_where_it_does_in_fp32(tiny_models, products, family):
    recogniser = families.find(str(tiny_models[family])).load(SPEC, "cpu")
    start, batch = recogniser.initial_weights(0), examples(recogniser)
    exact = training.train(recogniser, start, batch, STEADY, 0).weights
    assert not products
    rounded = STEADY.model_copy(update={"precision": "int8"})
    ours = training.train(recogniser, start, batch, rounded, 0).weights
    assert 0 < distance([ours], [exact]) < 0.5 * distance([start], [exact])


@needs_vnni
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
    monkeypatch.setattr(torch.ops, "onednn", object())
    notes, recording = [], rows_of(corpus)[0]["audio"]
    model = load(tiny, precision="int8", decoder="greedy", progress=notes.append)
    assert model.transcribe(recording) == load(tiny, decoder="greedy").transcribe(recording)
    assert any("runs in fp32" in str(note) for note in notes)
    cpu = torch.device("cpu")
    assert hardware.trains_in_bf16("int8", cpu) == hardware.trains_in_bf16("auto", cpu)
