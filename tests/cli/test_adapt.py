import json

import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

from fcpfl_app.base.errors import InputError
from fcpfl_app.cli.main import app
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.running import flags
from tests.recognition.test_export import errors_of

KEYS = {"device": "cpu", "precision": "fp32", "learning-rate": 0.01, "local-epochs": 2}
KEYS |= {"rounds": 1, "augmentation": "none"}


def run(model, manifest, out, *more):
    arguments = ["adapt", model, manifest, "--out", out, *flags(KEYS), *more]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads((out / "adaptation.json").read_text()), done.stdout


def models(folder):
    return [load_file(path) for path in sorted(folder.glob("model/model-*.safetensors"))]


def hospital(corpus, folder, columns=("audio", "speaker", "text", "site", "split"), keep=None):
    rows = [row for row in rows_of(corpus) if row["site"] == "north"][:keep]
    return write_manifest(folder / "own.csv", [{key: row[key] for key in columns} for row in rows])


def test_the_figures_are_those_of_transcribing_with_each_model(plain, corpus, tmp_path):
    manifest, out, original = hospital(corpus, tmp_path), tmp_path / "new", plain.models()
    results, printed = run(plain.folder / "model", manifest, out)
    for name, folder in (("before", plain.folder), ("after", out)):
        entry = results[name]
        assert errors_of(folder / "model", manifest) == (entry["errors"], entry["cer"])
        assert f"{entry['wer']:.3f}" in printed
    change = results["after"]["wer"] - results["before"]["wer"]
    assert (results["format"], results["comparison"]["difference"]) == (1, pytest.approx(change))
    weights = plain.results["methods"]["fcpfl"]["clustering"]["site_weights"]["north"]
    assert results["clusters"]["weights"] == pytest.approx(weights)
    moved = [distance([a], [b]) > 0 for a, b in zip(models(out), original, strict=True)]
    assert moved == [weight > 0 for weight in weights]
    with pytest.raises(InputError, match="already exists"):
        run(plain.folder / "model", manifest, out)


def test_seen_and_unseen_prompts_are_scored_apart(tiny, corpus, tmp_path):
    rows = rows_of(hospital(corpus, tmp_path))
    train, test = ([row for row in rows if row["split"] == name] for name in ("train", "test"))
    train[0]["text"] = test[0]["text"]
    manifest = write_manifest(tmp_path / "m.csv", train + test)
    results, printed = run(tiny, manifest, tmp_path / "new", "--set", "decoder=greedy")
    seen, unseen = (results["prompts"][kind] for kind in ("seen", "unseen"))
    texts = {row["text"] for row in train}
    assert seen["before"]["utterances"] == sum(row["text"] in texts for row in test)
    for name in ("before", "after"):
        assert seen[name]["errors"] + unseen[name]["errors"] == results[name]["errors"]
    assert f"from {unseen['before']['wer']:.3f} to {unseen['after']['wer']:.3f}" in printed
    assert "intervals for new patients" in printed


def test_a_missing_split_keeps_speakers_apart_and_repeats(plain, corpus, tmp_path):
    manifest = hospital(corpus, tmp_path, ("audio", "speaker", "text"))
    first, second = (run(plain.folder / "model", manifest, tmp_path / n)[0] for n in "ab")
    rows = rows_of(manifest)
    homes = {(rows[entry["row"] - 2]["speaker"], entry["split"]) for entry in first["rows"]}
    assert sorted(split for _, split in homes) == ["test"] + ["train"] * 6
    assert first == second
    assert distance(models(tmp_path / "a"), models(tmp_path / "b")) == 0


def test_a_model_for_each_site_needs_a_site_and_then_serves_all(study, corpus, tmp_path):
    local, manifest = study(method="local", rounds=1), hospital(corpus, tmp_path)
    with pytest.raises(InputError, match="--site with one of: north, south, west"):
        run(local.folder / "model", manifest, tmp_path / "new")
    results, _ = run(local.folder / "model", manifest, tmp_path / "new", "--site", "north")
    assert results["before"]["cer"] == local.results["methods"]["local"]["sites"]["north"]["cer"]
    assert errors_of(tmp_path / "new" / "model", manifest)[0] == results["after"]["errors"]


def test_adapters_that_were_never_trained_can_learn(study, corpus, tmp_path):
    run(study(method="pretrained").folder / "model", hospital(corpus, tmp_path), tmp_path / "new")
    assert any(value.any() for k, value in models(tmp_path / "new")[0].items() if "lora_B" in k)


def test_mistakes_leave_no_folder(plain, corpus, tmp_path):
    model, out = plain.folder / "model", tmp_path / "new"
    alone = hospital(corpus, tmp_path, ("audio", "speaker", "text"), keep=4)
    with pytest.raises(InputError, match="too few usable utterances: 4"):
        run(model, alone, out)
    with pytest.raises(InputError, match="tuning has no effect"):
        run(model, alone, out, "--set", "tuning=full")
    with pytest.raises(InputError, match="not an exported model"):
        run(plain.folder, alone, out)
    assert list(tmp_path.iterdir()) == [alone]


def test_a_blend_is_adapted_as_one_model(study, corpus, tmp_path):
    blend, manifest = study(method="fcpfl-plus", rounds=1), hospital(corpus, tmp_path)
    results, _ = run(blend.folder / "model", manifest, tmp_path / "new")
    assert distance(models(tmp_path / "new"), blend.models()) > 0
    for name, folder in (("before", blend.folder), ("after", tmp_path / "new")):
        assert errors_of(folder / "model", manifest)[1] == results[name]["cer"]
