import pytest

from benchmarks import (
    clustering,
    contenders,
    gpu,
    noise,
    patients,
    peer,
    routing,
    serving,
    speech,
    tables,
)
from benchmarks.__main__ import Record, race
from fcpfl_app.base.errors import InputError


@pytest.mark.parametrize(("needed", "budget"), [(0.1, 1 / 8), (0.3, 1 / 2), (1, 1), (1.5, 2)])
def test_the_race_finds_the_least_budget_that_reaches_the_target(needed, budget):
    found = race(lambda epochs: {"wer": 0.3 * needed / epochs, "epochs": epochs}, 0.3)
    assert (found["epochs"], found["reached"]["epochs"]) == (1, budget)


@pytest.mark.parametrize(
    ("untrained", "wer", "outcome"),
    [(0.5, 0.4, "inf | **Missed**"), (0.5, 0.2, "0.02 | Met"), (0.3, 0.2, " | Unknown")],
)
def test_the_time_target_needs_a_real_gain_that_is_reached(untrained, wer, outcome):
    peer = {"wer": 0.3, "seconds": 100, "audio": 50, "memory_gb": 1}
    best = tables.best_of([peer, peer | {"seconds": 50}, peer | {"wer": 0.31, "seconds": 9}])
    fast = peer | {"wer": wer, "halved_wer": wer, "seconds": 1, "bytes": 9, "share_of_peak": 1}
    ours = {"auto": race(lambda _: fast, 0.3)}
    table = tables.training({"wer": untrained, "bytes": 900}, {4: peer}, best, ours, fast)
    assert f"| 0.33 or less | {outcome}" in table


def test_resuming_keeps_figures_but_not_for_another_manifest(tmp_path):
    path = tmp_path / "bench.json"
    Record(path, "a.csv", resume=False).take("speed", lambda: 1)
    assert Record(path, "a.csv", resume=True).take("speed", lambda: 2) == 1
    with pytest.raises(InputError, match="another manifest"):
        Record(path, "b.csv", resume=True)


def test_the_contenders_hear_the_same_audio_and_start_level(corpus, tiny_models):
    keys = {"manifest": str(corpus), "backbone": str(tiny_models["parakeet"])}
    loaded = speech.load(keys | {"trim-silence": False})
    trainer, product = peer.trainer(loaded, 1, 4), contenders.product(loaded, 1)
    assert trainer["audio"] == pytest.approx(product["audio"], rel=0.02)
    assert contenders.product(loaded, 1, "auto", 2)["bytes"] < product["bytes"]
    heard = serving.against_pipeline(loaded)
    assert heard["pipeline"]["wer"] == pytest.approx(peer.untrained(loaded)["wer"], abs=0.1)
    assert "| adapted, beam |" in tables.serving(heard, serving.variants(loaded))


@pytest.mark.slow
def test_the_gpus_benchmark_runs_without_one(tmp_path):
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 32}
    *_, ours, _, _, verdict = gpu.lines(4, shape | {"subsampling_conv_channels": 8}, tmp_path)
    assert ours.startswith("| fcpfl |")
    assert "times the Trainer's speed" in verdict


@pytest.mark.parametrize(("utterances", "count"), [(None, 30), (20, 20)])
def test_adapt_is_never_given_a_patients_test_rows(tmp_path, utterances, count):
    splits = ["train"] * 25 + ["dev"] * 5 + ["test"] * 10
    lines = [f"{n}.wav,p,word,{split}" for n, split in enumerate(splits)]
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("\n".join(["audio,speaker,text,split", *lines, "x.wav,q,word,train"]))
    found = patients.patients_of(manifest)
    assert list(found) == ["p"]
    given = {row["audio"] for row in patients.given_to_adapt(found["p"], utterances)}
    assert len(given) == count
    assert given <= {str(tmp_path / f"{n}.wav") for n in range(30)}


def test_the_clustering_benchmark_compares_both_searches(corpus, tiny):
    found = clustering.compare(clustering.speech_of(corpus, "speaker", str(tiny)), "blended", 2)
    assert list(found) == ["short", "long, another seed"]
    assert found["short"]["same features"] == 1


def test_a_routing_trial_is_read_from_its_text_and_run(corpus, tiny):
    trial, bench = (
        routing.Trial.parse("routing=timbre,rounds=1"),
        routing.Bench(corpus, 0, str(tiny)),
    )
    assert trial == routing.Trial("timbre", rounds=1)
    assert bench.mix("timbre").sum(axis=1) == pytest.approx(1)
    assert bench.run(trial)["words"] > 0


def test_the_noise_benchmark_keeps_its_rows(corpus, tiny, tmp_path):
    rows = noise.measure(tmp_path / "rows.json", corpus, str(tiny))
    assert rows["test: epsilon 1, 1x the patients"]["loss"] > rows["test: warm-up"]["loss"]
    assert noise.measure(tmp_path / "rows.json", corpus, str(tiny)) == rows
