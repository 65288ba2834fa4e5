"""What only a GPU can show. The training tests use one too, where there is one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from fcpfl_app.recognition import training
from fcpfl_app.speech import ctc, families, hardware
from tests.checks import distance
from tests.recognition.test_export import errors_of
from tests.recognition.test_training import examples
from tests.speech.test_adapters import MIX, blend
from tests.speech.test_parakeet import SPEC
from tests.speech.test_prefetch import STEADY
from tests.speech.test_recogniser import WAVES, build

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_gpu_gives_the_cpus_logits(tiny):
    logits = []
    for recogniser in (build(tiny), build(tiny, device="cuda")):
        recogniser.load(blend(recogniser))
        lowered = [recogniser.frozen_states(wave) for wave in WAVES]
        logits.append(recogniser.forward(lowered, mix=MIX).logits[2].cpu())
    torch.testing.assert_close(*logits, atol=1e-3, rtol=1e-3)


def test_the_gpu_trains_the_cpus_model(tiny):
    trained = []
    for recogniser in (build(tiny), build(tiny, device="cuda")):
        start = blend(recogniser)
        batch = [replace(e, mix=g) for e, g in zip(examples(recogniser), MIX, strict=True)]
        trained.append(training.train(recogniser, start, batch, STEADY, 0).weights)
    assert distance(trained[:1], trained[1:]) < 0.1 * distance([start], trained[:1])


def test_auto_trains_in_bf16_where_the_card_has_it(tiny):
    recogniser, seen = build(tiny, device="cuda"), set()
    recogniser.network.lm_head.register_forward_hook(lambda *call: seen.add(call[2].dtype))
    recipe = STEADY.model_copy(update={"precision": "auto"})
    training.train(recogniser, recogniser.initial_weights(0), examples(recogniser), recipe, 0)
    assert seen == {torch.bfloat16 if torch.cuda.get_device_capability() >= (8,) else torch.float32}


def test_training_survives_a_card_that_is_really_full(tiny):
    recogniser = build(tiny, device="cuda")
    states = np.random.default_rng(0).normal(size=(1000, 32)).astype("f")
    batch = [training.Example(lambda: states, 0.1, [5, 6], 1.0)] * 256
    arguments = recogniser, recogniser.initial_weights(0), batch, STEADY, 0
    torch.cuda.reset_peak_memory_stats()
    roomy = training.train(*arguments)
    share = torch.cuda.max_memory_allocated() / 2 / torch.cuda.mem_get_info()[1]
    hardware.release_memory()
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(share)
    try:
        assert training.train(*arguments).loss == pytest.approx(roomy.loss, rel=1e-2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


@pytest.mark.parametrize("family", ["parakeet", "wav2vec2"])
def test_a_step_waits_for_the_gpu_only_in_its_loss(tiny_models, monkeypatch, family):
    recogniser = families.find(str(tiny_models[family])).load(SPEC, "cuda")
    batch = [replace(e, states=partial(np.copy, e.states())) for e in examples(recogniser)]
    # In place of the CTC loss, which copies its lengths across.
    monkeypatch.setattr(ctc, "ctc_losses", lambda output, *_: output.logits.square().mean((1, 2)))
    recipe = STEADY.model_copy(update={"epochs": 4})

    def forbid_waiting(share):
        torch.cuda.set_sync_debug_mode("error" if share < 0.99 else "default")

    try:
        trained = training.train(
            recogniser, recogniser.initial_weights(0), batch, recipe, 0, forbid_waiting
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trained.loss > 0


def test_a_model_trained_on_the_gpu_gives_its_errors_on_a_cpu(study, corpus):
    run = study(method="fcpfl-plus", device="cuda", precision="auto")
    reported = run.results["methods"]["fcpfl-plus"]
    assert errors_of(run.folder / "model", corpus) == (reported["errors"], reported["cer"])
