"""Adapting to one patient, who sings the tones too high."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
import transformers

from fcpfl_app import InputError, adapt, evaluate, load
from fcpfl_app.metrics.results.adaptation import AdaptationResults
from fcpfl_app.recognition.patient import fitting, summary
from tests.builders import RATE, VOCABULARY, rows_of, sing, write_manifest
from tests.cli.in_process import fcpfl
from tests.cli.running import flags

KEYS = {"device": "cpu", "precision": "fp32", "learning-rate": 0.01, "batch-seconds": 2}
KEYS |= {"dropout": 0, "layer-drop": 0, "augmentation": "none", "language-model": "none"}


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("patient"), np.random.default_rng(0), []
    for number in range(20):
        words = ["".join(random.permutation(list("ABCDE"))[:2]) for _ in range(3)]
        text = "BEAD CAB" if number % 3 == 0 else " ".join(words)
        soundfile.write(folder / f"{number}.wav", sing(text, random, accent=30), RATE)
        rows.append({"audio": f"{number}.wav", "text": text})
    return write_manifest(folder / "patient.csv", rows)


@pytest.fixture(scope="module")
def done(tiny, patient):
    """What the command stored, and what it printed."""
    out, keys = patient.parent / "adapted", flags(KEYS | {"max-rounds": 2})
    run = fcpfl("adapt", tiny, patient, "--out", out, "--learn-phrases", *keys)
    assert run.returncode == 0, run.stderr
    return json.loads((out / "adaptation.json").read_text()), " ".join(run.stdout.split())


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(fitting, "FEWEST_STEPS", 1)


def marked(patient, stored):
    rows = rows_of(patient)
    return [rows[e["row"] - 2] | {"speaker": "p", "split": e["split"]} for e in stored["rows"]]


def test_twenty_utterances_give_a_better_model_and_true_figures(tiny, patient, done, tmp_path):
    stored, printed = done
    manifest = write_manifest(tmp_path / "m.csv", marked(patient, stored))
    before = evaluate(tiny, manifest, language_model="none")
    after = evaluate(patient.parent / "adapted/model", manifest)
    assert (stored["before"]["wer"], stored["after"]["wer"]) == (before.wer, after.wer)
    assert (before.utterances, stored["comparison"]["verdict"]) == (5, "better")
    assert f"from {100 * before.wer:.0f} to {100 * after.wer:.0f} errors per 100 words" in printed
    assert "also chose which model to keep" in printed
    assert stored["recipe"]["epochs"] > 1


def test_the_curve_runs_from_no_speech_to_all(patient, done):
    stored, printed = done
    curve, rows = stored["patient"]["curve"], marked(patient, stored)
    seconds = sum(soundfile.info(row["audio"]).duration for row in rows if row["split"] == "train")
    assert [point["utterances"] for point in curve] == [0, 7, 15]
    assert curve[-1]["minutes"] == pytest.approx(seconds / 60, abs=1e-3)
    assert curve[0]["wer"] == stored["before"]["wer"]
    assert curve[-1]["wer"] == stored["patient"]["phrases"]["without"]["wer"]
    assert "Would more recordings help?" in printed


@pytest.mark.usefixtures("short_rounds")
def test_less_speech_may_train_for_longer_than_all_of_it_did(tiny, patient, tmp_path, monkeypatch):
    fit, said = fitting.Fitter.fit, []
    monkeypatch.setattr(fitting.Fitter, "fit", lambda *given: replace(fit(*given), round=1))
    keys = {"max_rounds": 2, "decoder": "greedy", "progress": said.append}
    adapt(tiny, patient, out=tmp_path / "new", config=KEYS, **keys)
    assert "  Round 2: training on 7 utterances" in map(str, said)


def test_phrases_come_from_training_rows_and_repeated_texts_are_scored_apart(patient, done):
    stored, printed = done
    rows, folder = marked(patient, stored), patient.parent / "adapted"
    train, test = ([r["text"] for r in rows if r["split"] == name] for name in ("train", "test"))
    listed = json.loads((folder / "model/model.json").read_text())["decoder"]["vocabulary"]
    assert {entry.upper() for entry in listed} == {*train, "BEAD"}
    seen, unseen = (stored["prompts"][name]["before"] for name in ("seen", "unseen"))
    assert seen["utterances"] == sum(text in train for text in test) == 5 - unseen["utterances"]
    assert "with the patient's own phrases" in printed
    assert "Some held-back texts were also trained on" in printed
    for place in (folder, folder / "model"):
        assert "as readable text" in (place / "PATIENT-DATA.txt").read_text()


def test_the_held_back_loss_is_that_of_transformers(tiny, patient, done):
    stored, total, tokens = done[0], 0.0, 0
    network = transformers.AutoModelForCTC.from_pretrained(tiny, ctc_loss_reduction="sum").eval()
    for row in marked(patient, stored):
        if row["split"] == "test":
            wave = torch.tensor(soundfile.read(row["audio"], dtype="float32")[0])[None]
            labels = [VOCABULARY[letter] for letter in f"{row['text']} ".replace(" ", "|")]
            loss = network((wave - wave.mean()) / wave.std(), labels=torch.tensor([labels])).loss
            total, tokens = total + loss.item(), tokens + len(labels)
    assert stored["history"][0]["dev_loss"] == pytest.approx(total / tokens, rel=1e-2)


@pytest.mark.usefixtures("short_rounds")
@pytest.mark.parametrize("rounds", ["auto", 2])
def test_harmful_training_returns_the_starting_model(patient, done, tmp_path, rounds):
    start, out = patient.parent / "adapted/model", tmp_path / "new"
    keys = {"learning_rate": 3.0, "rounds": rounds, "max_rounds": 1}
    results = adapt(start, patient, out=out, config=KEYS, **keys).results
    assert results.history[-1].dev_wer > results.history[0].dev_wer
    assert (results.best_round, results.after, results.patient.curve) == (0, results.before, ())
    for name in ("model-0.safetensors", "model.json"):
        assert (out / "model" / name).read_bytes() == (start / name).read_bytes()
    assert "the model that you began with" in results.summary[0]
    assert "had been adapted already" in results.summary[-1]


def test_a_model_that_wins_on_dev_and_loses_on_test_is_not_kept(tiny, patient, tmp_path):
    """The test rows' texts are what the starting model hears, so it cannot be matched."""
    hear, rows = load(tiny, decoder="greedy").transcribe, rows_of(patient)
    rows = [row | {"split": "train"} for row in rows[:15]] + [
        row | {"split": "test", "text": hear(row["audio"]).text} for row in rows[15:]
    ]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    keys = {"max_rounds": 1, "decoder": "greedy"}
    results = adapt(tiny, manifest, out=tmp_path / "new", config=KEYS, **keys).results
    assert results.history[1].dev_wer < results.history[0].dev_wer
    assert results.patient.rejected.errors > results.after.errors == 0
    assert (results.patient.unchanged, results.patient.test_rows_chose) == (True, False)
    with_speaker = write_manifest(tmp_path / "s.csv", [row | {"speaker": "p"} for row in rows])
    assert evaluate(tmp_path / "new/model", with_speaker).errors == 0


@pytest.mark.usefixtures("short_rounds")
@pytest.mark.parametrize("kind", ["parakeet", "whisper"])
@pytest.mark.slow
def test_other_models_are_adapted_too(tiny_models, patient, tmp_path, kind):
    model = tiny_models[kind]
    keys = {"rounds": 1, "decoder": "greedy", "batch_seconds": 120, "learning_rate": 1e-3}
    results = adapt(model, patient, out=tmp_path / "new", config=KEYS, curve=False, **keys).results
    assert results.history[1].dev_loss < results.history[0].dev_loss
    assert results.after.errors <= results.before.errors
    assert results.patient.curve == ()


@pytest.mark.usefixtures("short_rounds")
@pytest.mark.slow
def test_a_greedy_model_takes_up_beam_search_only_for_phrases_that_it_keeps(
    plain, patient, tmp_path
):
    keys = {"rounds": 1, "learning_rate": 1e-3, "learn_phrases": True, "curve": False}
    adapted = adapt(plain.folder / "model", patient, out=tmp_path / "new", config=KEYS, **keys)
    results, stored = adapted.results, json.loads((adapted.folder / "adaptation.json").read_text())
    manifest = write_manifest(tmp_path / "m.csv", marked(patient, stored))
    assert results.before.cer == evaluate(plain.folder / "model", manifest).cer
    assert results.after.cer == evaluate(adapted.model, manifest).cer
    assert results.history[1].dev_loss < results.history[0].dev_loss
    assert (results.decoder.kind == "beam") == results.patient.phrases.used


def test_mistakes_are_explained_and_leave_no_folder(tiny_models, patient, corpus, tmp_path):
    def refusal(manifest, family="wav2vec2", **keys):
        with pytest.raises(InputError) as raised:
            adapt(tiny_models[family], manifest, out=tmp_path / "new", progress=said.append, **keys)
        assert not (tmp_path / "new").exists()
        return str(raised.value)

    said, rows = [], rows_of(patient)
    rows[3]["audio"] = "gone.wav"
    few = refusal(write_manifest(tmp_path / "m.csv", rows), decoder="greedy")
    assert "Record 1 more, or correct the rows that were left out (1)" in few
    assert str(said[0]).startswith("Row 5 is left out (missing)")
    assert "has several speakers" in refusal(corpus, learn_phrases=True)
    assert "needs beam search" in refusal(patient, learn_phrases=True, decoder="greedy")
    assert "cannot learn phrases" in refusal(patient, "whisper", learn_phrases=True)


@pytest.mark.parametrize(
    ("test", "said", "unsaid"),
    [
        ({"ci95": [-0.5, -0.1]}, "is clear. On more speech like this", "chance"),
        ({"ci95": [-0.5, -0.1]}, "between 10 fewer and 50 fewer", "chance"),
        ({"ci95": [-0.5, 0.1], "verdict": "no clear difference"}, "between 10 more and", "clear"),
        ({"ci95": [-0.5, -0.1], "verdict": "no clear difference"}, "may be chance", "between"),
        ({"p": None}, "too little held-back speech", "between"),
    ],
)
def test_the_words_claim_no_more_than_the_test(done, test, said, unsaid):
    stored = done[0] | {"comparison": done[0]["comparison"] | test}
    certainty = summary.paragraphs(AdaptationResults.model_validate(stored))[1]
    assert (said in certainty, unsaid in certainty) == (True, False)


@pytest.mark.parametrize(
    ("outlook", "half", "said"),
    [("perhaps", 0.6, "fewer errors than"), ("perhaps", 0.5, "as many"), ("no sign", 0.4, "rough")],
)
def test_the_advice_agrees_with_the_curve_beside_it(done, outlook, half, said):
    stored = done[0] | {"after": done[0]["after"] | {"wer": 0.5}}
    curve = [{"utterances": 1, "minutes": 1, "wer": wer, "cer": 0} for wer in (1, half, 0.5)]
    stored["patient"] = stored["patient"] | {"curve": curve, "more_recordings": outlook}
    assert said in " ".join(summary.paragraphs(AdaptationResults.model_validate(stored)))


@pytest.mark.parametrize(("verdict", "said"), [("no clear difference", True), ("better", False)])
def test_a_small_gain_is_called_optimistic_since_test_rows_can_reject(done, verdict, said):
    stored = done[0] | {"comparison": done[0]["comparison"] | {"verdict": verdict}}
    stored["patient"] = stored["patient"] | {"test_rows_chose": False}
    certainty = summary.paragraphs(AdaptationResults.model_validate(stored))[1]
    assert ("would not have been kept" in certainty) == said
