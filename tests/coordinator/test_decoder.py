"""The decoder in a study: chosen once on dev, the same for all, and with no second pass."""

import csv
import hashlib
import json
import shutil
from collections import Counter

import jiwer
import pytest
import torch
from flwr.app import Message
from pydantic import ValidationError

from fcpfl_app.metrics.results import parse_results
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import (
    DeliverLanguageModelRequest,
    DeliverModelRequest,
    DescribeDataRequest,
    EvaluateRequest,
    PrepareRequest,
    TrainRequest,
)
from fcpfl_app.recognition.export import read_card
from fcpfl_app.site.recognition import loaded
from fcpfl_app.speech import language_models
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.ngrams import arpa
from fcpfl_app.speech.parakeet.recogniser import ParakeetRecogniser
from tests.builders import rows_of, write_manifest
from tests.grid import LocalGrid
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
    *_, passes, loads = default
    assert max(passes.values()) == 1
    assert len(passes) > 60
    assert loads == 1


def test_sites_measure_only_the_selected_features_of_their_training_speech(default):
    run, *_ = default
    selected = sorted(run.results["methods"]["fcpfl"]["clustering"]["features"])
    assert [task.body.features["train"] for task in run.grid.tasks(PrepareRequest)] == [
        selected
    ] * 3


@pytest.mark.slow
def test_a_finished_run_resumes_without_any_work(default, study, tmp_path):
    run, base, *_ = default
    out = shutil.copytree(run.folder, tmp_path / "run")
    again = study(base=base, out=out, max_rounds=2, learning_rate=0.003, resume=True)
    assert not again.grid.tasks((PrepareRequest, TrainRequest, EvaluateRequest))
    for key in ("methods", "decoder"):
        assert again.results[key] == run.results[key]


@pytest.fixture
def beam(corpus, tmp_path):
    """A language model from all of the corpus's transcripts, and none besides."""
    text = tmp_path / "text.txt"
    text.write_text("".join(f"{row['text']}\n" for row in rows_of(corpus)))
    return {"decoder": "beam", "language_model": str(text), "language": "none", "rounds": 1}


def changing(change):
    def meddle(task, reply):
        if not isinstance(task.body, EvaluateRequest):
            return reply
        sent = wire.unpack(reply.content).body
        body = sent.model_copy(update=change(task.body, sent))
        return Message(content=wire.pack(Envelope(body)), metadata=reply.metadata)

    return meddle


def test_both_models_choose_the_weights_and_the_greedy_score_is_that_of_a_greedy_run(
    study, corpus, beam, plain
):
    def scripted(request, sent):
        if not request.alternatives:
            return {}
        # Either model alone would choose another one.
        errors = [0, 2, 9, 9, 9, 9, 9, 9] if request.pretrained else [9, 2, 0, 9, 9, 9, 9, 9]
        others = [
            sums.model_copy(update={"errors": n})
            for sums, n in zip(sent.alternatives, errors[1:], strict=False)
        ]
        return {
            "total": sent.total.model_copy(update={"errors": errors[0]}),
            "alternatives": others,
        }

    grid = LocalGrid.simulating(corpus, meddle=changing(scripted))
    run = study(grid=grid, methods="fcpfl,finetuned", **beam | {"rounds": 2})
    second = DecoderSpec(kind="beam", language_model="built-in").candidates()[1]
    decoder, methods = run.results["decoder"], run.results["methods"]
    assert (decoder["lm_weight"], decoder["word_bonus"]) == (second.lm_weight, second.word_bonus)
    assert methods["finetuned"]["dev_wer"] == methods["fcpfl"]["history"][0]["dev_wer"] == 2 / 6
    for name in ("pretrained", "fcpfl"):
        greedy = methods[name]["greedy"]
        assert greedy == {key: plain.results["methods"][name][key] for key in greedy}
        files = run.folder.glob(f"sites/*/transcripts/{name}*.csv")
        rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines())]
        pairs = [row["reference"] for row in rows], [row["hypothesis"] for row in rows]
        assert methods[name]["wer"] == pytest.approx(jiwer.wer(*pairs))
    assert parse_results(plain.results).methods["fcpfl"].greedy is None


@pytest.mark.slow
def test_hospitals_get_the_language_model_once_and_leave_their_own_answers_out(
    study, federation, corpus, beam, tmp_path, monkeypatch
):
    built, build, path_of = {}, arpa.of_sentences, language_models.path_of
    grid, at, text = federation(), [], tmp_path / "text.txt"
    text.write_text(text.read_text() + "\n")  # a file that this process has not built from yet
    send = grid.send_and_receive

    def each_with_its_own_cache(messages, **options):
        replies = []
        for message in messages:
            at.append(wire.header(message.content, "site"))
            replies += send([message], **options)
            at.clear()
        return replies

    def building(sentences):
        built["".join(at)] = set(sentences)
        return build(sentences)

    monkeypatch.setattr(grid, "send_and_receive", each_with_its_own_cache)
    monkeypatch.setattr(arpa, "of_sentences", building)
    monkeypatch.setattr(
        language_models, "path_of", lambda name: tmp_path.joinpath(*at, "lm", path_of(name).name)
    )
    run = study(grid=grid, method="finetuned", **beam)
    for site in ("north", "south", "west"):
        rows = rows_of(corpus)
        held = {r["text"].lower() for r in rows if r["site"] == site and r["split"] != "train"}
        assert built[site] == {row["text"].lower() for row in rows} - held
    card = read_card(run.folder / "model")
    assert {task.body.decoder for task in grid.tasks(DeliverModelRequest)} == {card.decoder}
    delivered = next(t.body.results for t in grid.tasks(DeliverModelRequest) if t.body.results)
    assert json.loads(delivered)["config"]["language-model"] == text.name
    assert (run.folder / "model/language-model").read_text() == text.read_text()
    study(grid=grid, out=run.folder, method="finetuned", resume=True, **beam)
    assert len(grid.tasks(DescribeDataRequest)) == 6
    assert len(grid.tasks(DeliverLanguageModelRequest)) == 3


def test_a_site_that_leaves_out_its_greedy_score_is_named(study, federation, beam):
    def without(request, sent):
        return {"greedy": None} if request.site == "west" else {}

    run = study(grid=federation(changing(without)), method="pretrained", **beam)
    assert "'west' sent other scores than" in run.results["incidents"][0]["text"]
    entry = run.results["methods"]["pretrained"]
    assert entry["words"] == entry["greedy"]["words"] == 20


def test_decoders_cannot_be_compared_on_test(plain):
    request = plain.grid.tasks(EvaluateRequest)[-1].body.model_dump()
    with pytest.raises(ValidationError, match="on dev only"):
        EvaluateRequest.model_validate(request | {"alternatives": [DecoderSpec()]})


def test_a_sweep_shares_one_split_and_one_choice(study, corpus, beam, tmp_path):
    rows = [row for row in rows_of(corpus) if row["split"] != "dev"]
    manifest, keys = write_manifest(tmp_path / "m.csv", rows), {"method": "finetuned"}
    run = study(manifest, sweep="warmup-epochs=1,2", **keys, **beam)
    assert sum(bool(task.body.alternatives) for task in run.grid.tasks(EvaluateRequest)) == 2 * 3
    sweep = study(manifest, sweep="rounds=1,auto", **keys).results["sweep"]
    assert sweep["same_split"]
    assert sweep["chosen_on_dev"]
