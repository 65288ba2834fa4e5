import json
import os
import re
import shutil
import subprocess
import sys

import jiwer
import numpy as np
import pytest
import soundfile
import transformers
import xgboost
from markdown_it import MarkdownIt
from safetensors.numpy import load_file

from fcpfl_app import InputError, adapt, export, load
from fcpfl_app.base import extras
from fcpfl_app.recognition import export as stored
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.report.model_card import markdown
from fcpfl_app.speech import adapters, families
from fcpfl_app.speech.spec import ModelSpec
from fcpfl_app.speech.standalone import merging, onnx_runner
from tests.builders import RATE, rows_of, sing, tiny_backbone, write_manifest
from tests.cli.in_process import fcpfl
from tests.speech.tiny_whisper import KNOWN

WAVES = [wave.astype("f") for wave in KNOWN.values()]


def shaken(recogniser, seed, spread=0.05, clusters=0):
    """Weights that differ from the backbone's in every tensor."""
    random, weights = np.random.default_rng(seed), recogniser.initial_weights(seed)
    weights = adapters.with_clusters(weights, clusters, seed) if clusters else weights
    return {k: (v + random.normal(0, spread, v.shape)).astype("f") for k, v in weights.items()}


def trained(backbone, folder, tuning="lora", spread=0.05):
    backbone = families.find(str(backbone)).speaking("en")
    spec = ModelSpec(backbone="x", tuning=tuning, frozen_layers=0, lora_rank=2, language="en")
    weights = shaken(backbone.load(spec, "cpu"), 0, spread)
    stored.export(folder, stored.Card.of("weighted", False, spec, Layout()), backbone, [weights])
    return folder


def posteriors_of(model, wave):
    recogniser, (weights,) = SavedModel.exported(model).load("cpu")
    return recogniser.posteriors(weights, [recogniser.frozen_states(wave)], None)[0]


def heard_by_pipeline(folder):
    pipeline = transformers.pipeline("automatic-speech-recognition", model=str(folder))
    return [pipeline(wave)["text"].lower().split() for wave in WAVES]


@pytest.mark.parametrize(("tuning", "spread"), [("lora", 0.1), ("full", 0.02)])
@pytest.mark.parametrize("family", ["wav2vec2", "parakeet", "whisper"])
def test_the_pipeline_writes_what_we_write(tiny_models, tmp_path, family, tuning, spread):
    model = trained(tiny_models[family], tmp_path / "model", tuning, spread)
    found = export(model, to="transformers", out=tmp_path / "out")
    ours = load(model, vad=False)
    expected = [ours.transcribe(wave, RATE).text.lower().split() for wave in WAVES]
    assert any(expected)
    assert heard_by_pipeline(found.folder) == expected
    before, after = (
        load_file(f / "model.safetensors") for f in (tiny_models[family], found.folder)
    )
    assert before.keys() == after.keys()
    assert any(not np.allclose(before[name], after[name]) for name in before)


@pytest.mark.parametrize("architecture", ["data2vec-audio", "hubert", "wavlm"])
def test_a_mix_of_cluster_adapters_merges_exactly(tmp_path, architecture):
    import torch

    backbone = families.find(str(tiny_backbone(tmp_path, architecture)))
    spec = ModelSpec(backbone="x", tuning="lora", frozen_layers=1, lora_rank=2)
    recogniser, mix, wave = backbone.load(spec, "cpu"), np.array([0.7, 0.0, 0.3]), WAVES[1]
    weights = shaken(recogniser, 0, 0.2, clusters=3)
    (ours,) = recogniser.posteriors(weights, [recogniser.frozen_states(wave)], mix[None])
    network = merging.merged(backbone, [(1.0, adapters.merged(weights, mix))])
    logits = network(torch.tensor((wave - wave.mean()) / wave.std())[None]).logits[0]
    assert np.allclose(logits.softmax(-1), ours, atol=1e-3)


def test_a_mix_of_whole_networks_is_the_mean_of_their_merged_weights(tiny):
    backbone = families.find(str(tiny))
    spec = ModelSpec(backbone="x", tuning="lora", frozen_layers=0, lora_rank=2)
    one, other = (shaken(backbone.load(spec, "cpu"), seed, 0.3) for seed in (1, 2))
    a, b, mixed = (
        merging.merged(backbone, shares).state_dict()
        for shares in ([(1, one)], [(1, other)], [(0.25, one), (0.75, other)])
    )
    assert all(np.allclose(mixed[k], 0.25 * a[k] + 0.75 * b[k], atol=1e-5) for k in mixed)


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet"])
def test_onnx_gives_our_posteriors_at_any_length(tiny_models, tmp_path, family):
    model = trained(tiny_models[family], tmp_path / "model")
    folder = export(model, to="onnx", out=tmp_path / "out").folder
    runner = onnx_runner.Recogniser(folder)
    long = np.tile(sing("AB CD EA", np.random.default_rng(0)), 12)
    for wave in (long[4000:4050], long[4000:4803], WAVES[0], long[:-77]):
        logits = runner.session.run(None, {"audio": wave[None]})[0][0]
        chances = np.exp(logits - logits.max(1, keepdims=True))
        expected = posteriors_of(model, wave)
        assert chances.shape == expected.shape
        assert np.allclose(chances / chances.sum(1, keepdims=True), expected, atol=2e-2)
    assert b"site-packages" not in (folder / "model.onnx").read_bytes()
    assert np.array_equal(
        np.concatenate(list(onnx_runner.pieces(np.tile(long, 6)))), np.tile(long, 6)
    )

    soundfile.write(tmp_path / "a.wav", WAVES[1], RATE, "FLOAT")
    script = "import sys, runpy; sys.modules['fcpfl_app'] = sys.modules['torch'] = None; "
    script += "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", script, folder / "transcribe.py", tmp_path / "a.wav"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == load(model, vad=False).transcribe(WAVES[1], RATE).text != ""


def test_int8_is_scored_by_its_own_output(plain, corpus, tmp_path):
    found = export(
        plain.folder / "model", to="onnx", out=tmp_path / "o", cluster=2, int8=True, manifest=corpus
    )
    runner = onnx_runner.Recogniser(found.folder)
    rows = [row for row in rows_of(corpus) if row["split"] == "test"]
    heard = [runner(soundfile.read(row["audio"], dtype="float32")[0]) for row in rows]
    assert found.scores.export.wer == pytest.approx(jiwer.wer([r["text"] for r in rows], heard))
    assert found.scores.greedy.wer == pytest.approx(plain.results["methods"]["fcpfl"]["wer"])
    assert b"MatMulInteger" in (found.folder / "model.onnx").read_bytes()
    assert not (found.folder / "fp32").exists()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert (found.part, found.patient_data) == ("cluster", False)
    card = (found.folder / "README.md").read_text()
    assert "cluster 2 of the 3" in card and "NOT the whole model" in card
    assert f"WER of {found.scores.export.wer:.3f}" in card
    assert re.findall("^## (.*)", card, re.M) == [
        *("Use", "Data", "Method", "Scores", "Privacy", "Licence", "Limits")
    ]
    for path in found.folder.iterdir():
        assert b"secret" not in path.read_bytes()
        assert str(plain.folder.parent).encode() not in path.read_bytes()


def test_a_cluster_is_that_clusters_weights(plain, tmp_path):
    found = export(plain.folder / "model", to="transformers", out=tmp_path / "o", cluster=3)
    heads = [model["lm_head.weight"] for model in plain.models()]
    head = load_file(found.folder / "model.safetensors")["lm_head.weight"]
    assert [np.array_equal(head, own) for own in heads] == [False, False, True]
    assert "has not been scored" in (found.folder / "README.md").read_text()


def test_a_sites_mix_follows_its_recordings_and_is_patient_data(plain, corpus, tmp_path):
    model = plain.folder / "model"
    arguments = ["--to", "transformers", "--out", tmp_path / "o", "--manifest", corpus]
    done = fcpfl("export", model, *arguments, "--site", "South")
    rows = [row for row in rows_of(corpus) if row["site"] == "south"]
    ours, router = load(model, vad=False), SavedModel.exported(model).card.layout.router
    degrees = [ours.transcribe(r["audio"]).memberships for r in rows if r["split"] != "test"]
    mix = router.fusion_weights(np.array(degrees)).mean(axis=0)
    expected = np.average([m["lm_head.weight"] for m in plain.models()], 0, mix)
    head = load_file(tmp_path / "o/model.safetensors")["lm_head.weight"]
    assert np.allclose(head, expected, atol=1e-5)
    assert "fixed mix" in done.stdout and "patient data" in done.stdout
    assert (tmp_path / "o/PATIENT-DATA.txt").exists()
    record = json.loads((tmp_path / "o/export.json").read_text())
    assert (record["part"], record["scores"]["export"]["utterances"]) == ("mix", 4)


def test_a_sites_own_model_is_patient_data(study, corpus, tmp_path):
    run = study(method="local", rounds=1)
    with pytest.raises(InputError, match="Add --site"):
        export(run.folder / "model", to="transformers", out=tmp_path / "o")
    found = export(
        run.folder / "model", to="transformers", out=tmp_path / "o", site="west", manifest=corpus
    )
    assert (found.part, found.patient_data) == ("site", True)
    assert found.scores.same_transcripts == found.scores.export.utterances
    assert found.scores.export.errors == run.results["methods"]["local"]["sites"]["west"]["errors"]
    card = (found.folder / "README.md").read_text()
    assert "This export is patient data" in card and "learnt only from its own site" in card
    with pytest.raises(InputError, match="is an export"):
        export(found.folder, to="transformers", out=tmp_path / "p")


def test_a_sites_cluster_names_the_site_and_no_rows_pass_for_its_own(study, corpus, tmp_path):
    rows = [{k: v for k, v in row.items() if k != "site"} for row in rows_of(corpus)[24:]]
    manifest, model = write_manifest(tmp_path / "m.csv", rows), study(method="fltac", rounds=1)
    keys = {"to": "transformers", "site": "north", "manifest": manifest}
    found = export(model.folder / "model", out=tmp_path / "o", cluster=1, **keys)
    assert found.patient_data and "site north" in found.description
    assert found.scores.rows_of == "the whole manifest"


def test_what_cannot_be_exported_is_refused_and_leaves_nothing(
    plain, tiny_models, corpus, tmp_path
):
    model, out = plain.folder / "model", tmp_path / "o"
    for source, keys, message in [
        (model, {}, "is 3 models.*--cluster"),
        (model, {"site": "north"}, "is 3 models"),
        (model, {"manifest": corpus}, "is 3 models"),
        (model, {"cluster": 0}, "1 to 3"),
        (model, {"cluster": 1, "mix": True}, "Keep one"),
        (model, {"cluster": 1, "site": "north"}, "--site chooses nothing"),
        (model, {"manifest": corpus, "patient": "nobody"}, "no rows whose speaker is 'nobody'"),
        (model, {"cluster": 1, "int8": True}, "--int8 is for"),
        (model, {"to": "xgboost"}, "is a recogniser"),
        (model, {"to": "onxx"}, "onnx"),
        (tiny_models["whisper"], {"to": "onnx"}, "no ONNX export"),
        (tiny_models["whisper"], {"cluster": 1}, "Leave --cluster out"),
    ]:
        with pytest.raises(InputError, match=message):
            export(source, **{"to": "transformers", "out": out} | keys)
        assert not list(tmp_path.iterdir())
    out.mkdir()
    with pytest.raises(InputError, match="already exists"):
        export(model, to="transformers", out=out, cluster=1)


def test_whisper_is_scored_through_the_pipeline(tiny_models, tmp_path):
    rows = [{"audio": f"{number}.wav", "text": text} for number, text in enumerate(KNOWN)]
    for row, wave in zip(rows, WAVES, strict=True):
        soundfile.write(tmp_path / row["audio"], wave, RATE, "FLOAT")
    manifest = write_manifest(tmp_path / "m.csv", rows)
    found = export(tiny_models["whisper"], to="transformers", out=tmp_path / "o", manifest=manifest)
    assert (found.scores.export.wer, found.scores.same_transcripts) == (0, 3)


def test_an_adapted_model_does_not_pass_for_the_stock_one(tiny, corpus, tmp_path):
    rows = [row for row in rows_of(corpus) if row["site"] == "north"]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    adapted = adapt(tiny, manifest, out=tmp_path / "a", decoder="greedy", rounds=1)
    found = export(adapted.model, to="transformers", out=tmp_path / "o")
    assert (found.description, found.patient_data) == ("This is the whole adapted model.", True)
    assert "It was adapted on 12 utterances" in (found.folder / "README.md").read_text()


def test_a_missing_extra_names_its_command(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=re.escape("pip install '.[onnx]'")):
        export(plain.folder / "model", to="onnx", out=tmp_path / "o", cluster=1)


def test_the_untrained_copy_says_what_it_is(plain, corpus):
    model = plain.folder / "model"
    assert not (model / "backbone").exists()
    assert "BEFORE training" in (model / "README.txt").read_text()
    for name in ("untrained-backbone", "backbone"):  # a script may know it by the second
        done = fcpfl("transcribe", model / name, rows_of(corpus)[0]["audio"])
        assert done.returncode == 0 and "UNTRAINED" in done.stderr


@pytest.mark.parametrize(
    "text", ["<script>x</script>", "[a](b) *c* `d`", "# x", "1. x", "_a_ &amp;"]
)
def test_users_text_stays_text_in_a_card(text):
    tokens = MarkdownIt().parse(markdown({}, "t", [], {"h": [text]}))
    assert [(child.type, child.content) for child in tokens[-2].children] == [("text", text)]
    assert tokens[-1].type == "paragraph_close"


@pytest.mark.parametrize(
    "keys",
    [
        {"models": "xgboost"},
        {"models": "xgboost-histogram", "feature_sets": "wav2vec-pca"},
        {"models": "xgboost-histogram", "target": "pitch"},
    ],
    ids=str,
)
def test_xgboost_predicts_what_we_predict(screen, voices, tiny, tmp_path, keys):
    rows = [row | {"pitch": 3 + len(row["label"]) + n % 3} for n, row in enumerate(rows_of(voices))]
    manifest = write_manifest(tmp_path / "m.csv", rows) if "target" in keys else voices
    run = screen(manifest, paradigms="federated", test_seeds=1, backbone=str(tiny), **keys)
    found, ours = (
        export(run.folder / "model", to="xgboost", out=tmp_path / "o"),
        load(run.folder / "model"),
    )
    booster, answers = xgboost.Booster(model_file=found.folder / "model.json"), set()
    for row in rows[::7]:
        features, expected = ours.features(row["audio"]), ours.predict(row["audio"])
        assert list(features) == booster.feature_names
        (answer,) = booster.inplace_predict(np.array([list(features.values())]))
        wanted = expected.score if "target" in keys else list(expected.probabilities.values())
        assert answer == pytest.approx(wanted, abs=1e-4)
        answers.add(str(answer))
    assert len(answers) > 1
    assert not found.patient_data


def test_a_sites_own_trees_are_patient_data_and_a_network_is_refused(screen, tmp_path):
    run = screen(models="xgboost", paradigms="local", test_seeds=1)
    moved = shutil.copytree(next(run.folder.glob("sites/*/own-model")), tmp_path / "moved")
    assert export(moved, to="xgboost", out=tmp_path / "o").patient_data
    network = screen(models="mlp", paradigms="federated", test_seeds=1).folder / "model"
    with pytest.raises(InputError, match="only trees"):
        export(network, to="xgboost", out=tmp_path / "p")
