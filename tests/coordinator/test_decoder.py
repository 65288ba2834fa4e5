"""The decoder in a study: chosen once on dev, the same for all, and with no second pass."""

import hashlib
import shutil
from collections import Counter

import pytest
import torch

from fcpfl_app.metrics.results import parse_results
from fcpfl_app.protocol.recognition import (
    EvaluateRequest,
    PrepareRequest,
    TrainRequest,
)
from fcpfl_app.recognition.export import read_card
from fcpfl_app.site.recognition import loaded
from fcpfl_app.speech.parakeet.recogniser import ParakeetRecogniser
from tests.speech.tiny_parakeet import tiny_parakeet


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


@pytest.fixture(scope="module")
def default(study, tmp_path_factory):
    """A run with the defaults, and how often each utterance went through each model."""
    passes, forward, loads = Counter(), ParakeetRecogniser._forward, []
    base = {"backbone": str(tiny_parakeet(tmp_path_factory.mktemp("parakeet"))), "device": "cpu"}

    def counting(self, states, layer_drop):
        if not torch.is_grad_enabled():
            loads.extend(r for r in loaded._loaded.values() if r is self and r not in loads)
            model = digest(*(w for name, w in self.weights().items() if "lora_A" not in name))
            passes.update((model, digest(item)) for item in states)
        return forward(self, states, layer_drop)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ParakeetRecogniser, "_forward", counting)
        run = study(base=base, max_rounds=2, learning_rate=0.003)
    return run, base, passes, len(loads)


def test_a_default_run_reports_its_decoder_and_exports_it(default):
    run, *_ = default
    results, card = parse_results(run.results), read_card(run.folder / "model")
    decoder = results.decoder
    assert (decoder.kind, decoder.language_model) == ("beam", "built-in")
    assert decoder.chosen_on_dev
    assert (results.language, results.lead_metric, card.model.language) == ("en", "wer", "en")
    assert (card.decoder.lm_weight, card.decoder.word_bonus) == (
        decoder.lm_weight,
        decoder.word_bonus,
    )
    scored = [task.body for task in run.grid.tasks(EvaluateRequest) if not task.body.alternatives]
    assert {request.decoder for request in scored} == {card.decoder}
    ours, untrained = results.methods["fcpfl"], results.methods["pretrained"]
    assert ours.stopped in ("limit", "no gain")
    for method in (ours, untrained):
        assert method.decoder_gain.difference == pytest.approx(method.wer - method.greedy.wer)
    gain = ours.greedy.wer - untrained.greedy.wer
    assert ours.greedy_training_gain.difference == pytest.approx(gain)


def test_no_utterance_goes_through_a_model_twice_and_the_sites_load_it_once(default):
    run, _, passes, loads = default
    kept = run.results["methods"]["fcpfl"]["best_round"]
    # After the warm-up, and until they are trained, all clusters' models are the same.
    assert max(passes.values()) == 1 or not kept
    assert len(passes) > 60
    assert loads == 1


def test_a_finished_run_resumes_without_any_work(default, study, tmp_path):
    run, base, *_ = default
    out = shutil.copytree(run.folder, tmp_path / "run")
    again = study(base=base, out=out, max_rounds=2, learning_rate=0.003, resume=True)
    assert not again.grid.tasks((PrepareRequest, TrainRequest, EvaluateRequest))
    for key in ("methods", "decoder"):
        assert again.results[key] == run.results[key]
