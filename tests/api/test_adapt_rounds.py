"""Adapting from a stock model, for as many rounds as help."""

import json

import pytest
from safetensors.numpy import load_file

from fcpfl_app import adapt, evaluate
from fcpfl_app.metrics.counts import Scored, tally
from fcpfl_app.recognition import adaptation
from tests.builders import rows_of, write_manifest
from tests.checks import distance

KEYS = {"device": "cpu", "precision": "fp32", "learning_rate": 0.01, "augmentation": "none"}


def hospital(corpus, folder, splits=("train", "dev", "test")):
    rows = [row for row in rows_of(corpus) if row["site"] == "north" and row["split"] in splits]
    return write_manifest(folder / "own.csv", rows)


def weights(adapted):
    return [load_file(adapted.model / "model-0.safetensors")]


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet", "whisper"])
def test_a_stock_model_is_adapted_and_keeps_its_decoder(tiny_models, corpus, tmp_path, family):
    stock = tiny_models[family]
    (names := tmp_path / "names.txt").write_text("decade\n")
    aids = {} if family == "whisper" else {"language_model": "none", "vocabulary": names}
    manifest = hospital(corpus, tmp_path)
    adapted = adapt(stock, manifest, out=tmp_path / "new", rounds=1, lora_rank=2, **KEYS, **aids)
    results, before = adapted.results, evaluate(stock, manifest, **aids)
    names.unlink()
    after = evaluate(adapted.model, manifest)
    assert (results.before.cer, results.after.cer) == (before.cer, after.cer)
    assert results.decoder == before.decoder == after.decoder
    assert after.decoder.kind == ("beam" if aids else "greedy")
    assert (results.stopped, results.history, set(results.splits)) == (
        "fixed",
        (),
        {"train", "test"},
    )
    assert any(value.any() for name, value in weights(adapted)[0].items() if "lora_B" in name)


def test_auto_keeps_the_model_of_the_best_round(tiny, corpus, tmp_path):
    manifest, keys = hospital(corpus, tmp_path), {**KEYS, "decoder": "greedy"}
    auto = adapt(tiny, manifest, out=tmp_path / "auto", max_rounds=4, **keys)
    scores, best = [(e.dev_wer, e.dev_cer) for e in auto.results.history], auto.results.best_round
    assert best == scores.index(min(scores)) + 1 < len(scores)
    fixed = adapt(tiny, manifest, out=tmp_path / "fixed", rounds=best, **keys)
    assert distance(weights(auto), weights(fixed)) == 0
    assert auto.results.after == fixed.results.after


def test_dev_rows_come_from_training_and_never_from_test(tiny, corpus, tmp_path):
    manifest, keys = hospital(corpus, tmp_path, ("train", "test")), {**KEYS, "decoder": "greedy"}
    adapted, rows = (
        adapt(tiny, manifest, out=tmp_path / "a", max_rounds=1, **keys),
        rows_of(manifest),
    )
    stored = json.loads((adapted.folder / "adaptation.json").read_text())
    moves = {(rows[entry["row"] - 2]["split"], entry["split"]) for entry in stored["rows"]}
    assert moves == {("train", "train"), ("train", "dev"), ("test", "test")}
    few = write_manifest(tmp_path / "few.csv", [rows[0], rows[-1]])
    results = adapt(tiny, few, out=tmp_path / "b", **keys).results
    assert (results.best_round, results.stopped) == (1, "no dev")


@pytest.mark.parametrize(
    ("errors", "best", "trained", "stopped"),
    [
        ([5, 4, 4, 6, 0], 2, 4, "no gain"),
        ([5, 6, 4, 5, 3], 5, 5, "limit"),
        ([0, 0, 0, 0, 0], 1, 3, "no gain"),
    ],
)
def test_training_ends_after_two_rounds_without_a_gain(errors, best, trained, stopped):
    def score(networks):
        return tally([Scored("a", "x " * 9, "x " * (9 - errors[networks[0] - 1]))], b"secret")

    each_round, rounds = ([number] for number in range(1, 99)), adaptation.Rounds(5, 2)
    kept, course = adaptation._best_on_dev(each_round, rounds, score, "wer", lambda line: None)
    assert (kept, course["best_round"], course["stopped"]) == ([best], best, stopped)
    assert next(each_round) == [trained + 1]
