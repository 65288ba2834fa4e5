"""Each method against what it must reduce to."""

import numpy as np
import pytest
import soundfile

from fcpfl_app import load
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.coordinator.recognition.regrouping import group_alike
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.recognition import TrainReply, TrainRequest
from fcpfl_app.recognition.export import read_card
from tests.builders import rows_of, tiny_backbone, write_manifest
from tests.checks import distance
from tests.grid import LocalGrid
from tests.recognition.test_export import errors_of

CLUSTERS = [Part("cluster", number) for number in range(3)]


def updates(run):
    envelopes = [wire.unpack(reply.content) for reply in run.grid.received]
    return {p.body.site: p for p in envelopes if isinstance(p.body, TrainReply)}


@pytest.mark.slow
def test_fedprox_is_fedavg_at_zero_and_stays_closer_with_a_large_mu(study):
    free = study(methods="finetuned,fedavg,fedprox,weighted", proximal_mu=0.0)
    assert distance(free.models("fedprox"), free.models("fedavg")) == 0
    assert distance(free.models("weighted"), free.models("fedavg")) > 0
    held, start = study(method="fedprox", proximal_mu=1e4), free.models("finetuned")
    assert distance(held.models(), start) < 0.7 * distance(free.models("fedavg"), start)


def test_fcpfl_with_one_cluster_is_weighted(study):
    run = study(methods="weighted,fcpfl", clusters=1, features="auto")
    assert distance(run.models("fcpfl"), run.models("weighted")) == 0
    assert run.results["comparisons"]["fcpfl"]["weighted"]["verdict"] == "no clear difference"


def test_fcpfl_with_one_hot_memberships_is_hard_clustering(study):
    # As the fuzzifier nears 1, memberships become one-hot and the centres become k-means'.
    run = study(methods="cpfl,fcpfl", fuzzifier=1.00001)
    assert run.results["methods"]["fcpfl"]["clustering"]["boundary"] == 0
    assert distance(run.models("fcpfl"), run.models("cpfl")) == 0
    assert distance(run.models("cpfl")[:1], run.models("cpfl")[1:2]) > 0


def test_fcpfl_plus_trains_one_model_on_each_utterance_once(study):
    run = study(method="fcpfl-plus", features="auto")
    clustering, sent = run.results["methods"]["fcpfl-plus"]["clustering"], updates(run)
    assert (clustering["features"], clustering["clusters"]) == (["timbre"], 3)
    assert [sent[site].body.weight for site in ("north", "south", "west")] == [12, 6, 9]
    (model,), shares = run.models(), np.array([clustering["site_weights"][s] for s in sent])
    assert shares.sum(axis=1) == pytest.approx([envelope.body.weight for envelope in sent.values()])
    for name, value in model.items():
        if "cluster_" in name:
            expected = [
                np.average(
                    [sent[s].parts[part][name] for s in sent if part in sent[s].parts],
                    0,
                    column[column > 0],
                )
                for part, column in zip(CLUSTERS, shares.T, strict=True)
            ]
        else:
            stack = [envelope.parts[SHARED][name] for envelope in sent.values()]
            expected = np.average(stack, 0, shares.sum(axis=1))
        assert value == pytest.approx(np.array(expected), abs=1e-6)
    assert all(v.any(axis=(1, 2)).all() for k, v in model.items() if k.endswith("cluster_B"))


@pytest.mark.parametrize(("keys", "alike"), [({}, True), ({"plus_features": "mfcc"}, False)])
def test_fcpfl_plus_routes_a_quieter_recording_alike(study, corpus, keys, alike):
    run = study(method="fcpfl-plus", features="auto", rounds=1, warmup_epochs=0, **keys)
    model, gaps = load(run.folder / "model"), []
    for row in rows_of(corpus)[::10]:
        wave, rate = soundfile.read(row["audio"], dtype="float32")
        loud, quiet = (model.transcribe(wave * gain, rate).memberships for gain in (1, 0.25))
        gaps.append(np.abs(np.subtract(loud, quiet)).max())
    assert (max(gaps) < 1e-4) == alike


def test_local_is_a_federation_of_one(study, corpus, tmp_path):
    together = study(method="local", site_fraction=0.1)
    rows = [row for row in rows_of(corpus) if row["site"] in ("server", "south")]
    alone = study(write_manifest(tmp_path / "m.csv", rows), method="weighted")
    assert distance(together.models()[1:2], alone.models()) == 0
    south = together.results["methods"]["local"]["sites"]["south"]
    assert errors_of(together.folder / "model", corpus, "south") == (south["errors"], south["cer"])
    with pytest.raises(InputError, match="Add --site with one of: north, south, west"):
        errors_of(together.folder / "model", corpus)


def test_centralised_trains_once_on_everything_and_only_in_simulation(study, corpus):
    (pooled,) = updates(study(method="centralised")).values()
    assert pooled.body.weight == 12 + 6 + 9
    nodes = [{"site": site, "manifest": str(corpus)} for site in ("north", "south")]
    with pytest.raises(InputError, match="only in simulation"):
        study(method="centralised", grid=LocalGrid(nodes, {}))


def test_cbfl_trains_every_model_on_all_of_a_sites_speech(study):
    for method, copies in (("cbfl", None), ("cpfl-embs", 1)):
        north = updates(study(method=method, rounds=1))["north"]
        assert len(north.parts) > 1
        assert north.body.weight == 12 * (copies or len(north.parts))


def test_fltac_serves_each_adapter_the_mean_of_its_group(study, corpus):
    run = study(methods="fltac,finetuned", method="fltac")
    entry, sent = run.results["methods"]["fltac"], updates(run)
    keys = [(site, part.number) for site in sorted(sent) for part in sent[site].parts]
    slots = read_card(run.folder / "model").slots
    assert len(keys) > len({slots[s][c] for s, c in keys})
    for slot, model in enumerate(run.models()):
        members = [(s, c) for s, c in keys if slots[s][c] == slot]
        if not members:  # a cluster that holds only the coordinator's speech
            assert distance([model], run.models("finetuned")) == 0
            continue
        weights = [entry["clustering"]["site_weights"][s][c] for s, c in members]
        expected = np.average(
            [sent[s].parts[CLUSTERS[c]]["lm_head.bias"] for s, c in members], 0, weights
        )
        assert model["lm_head.bias"] == pytest.approx(expected, abs=1e-6)
    assert errors_of(run.folder / "model", corpus, "west")[0] == entry["sites"]["west"]["errors"]


def test_alike_models_are_grouped():
    random = np.random.default_rng(0)
    models = [{"w": random.normal(5 * kind, 1, (4, 4))} for kind in (0, 1, 0, 2, 1)]
    labels = group_alike(models, 3, 0)
    assert (labels[0], labels[1], len(set(labels))) == (labels[2], labels[4], 3)


def test_fedlora_is_trained_once_unless_the_others_tune_whole_models(study):
    same = study(methods="weighted,fedlora", rounds=1)
    assert same.results["methods"]["fedlora"]["same_as"] == "weighted"
    assert len(same.grid.tasks(TrainRequest)) == 3
    apart = study(methods="weighted,fedlora", rounds=1, tuning="full", learning_rate=1e-5)
    lora, full = (apart.results["methods"][name] for name in ("fedlora", "weighted"))
    assert "same_as" not in lora
    assert lora["bytes_up"] < full["bytes_up"]
    assert {task.body.recipe.learning_rate for task in apart.grid.tasks(TrainRequest)} == {
        1e-5,
        1e-3,
    }


def test_a_method_added_later_is_as_if_run_alone(study, plain, tmp_path):
    first = study(out=tmp_path, method="fedavg").results["methods"]["fedavg"]
    added = study(out=tmp_path, resume=True, method="fcpfl")
    corrected = {"prompt_gains": None}  # by Holm's method, which now counts one more test
    assert added.results["methods"]["fedavg"] | corrected == first | corrected
    assert {task.body.layout.router.clusters for task in added.grid.tasks(TrainRequest)} == {3}
    assert distance(added.models(), plain.models()) == 0
    assert len(list(tmp_path.glob("checkpoints/warm-up-*"))) == 1


@pytest.mark.slow
def test_repeats_keep_the_split_and_change_the_training(study, plain):
    run = study(repeats=2, group_by="sex,age:10")
    entry, once = run.results["methods"]["fcpfl"], plain.results["methods"]["fcpfl"]
    assert entry["wer_by_seed"][0] == once["wer"]
    assert entry["wer"] == pytest.approx(np.mean(entry["wer_by_seed"]))
    assert (entry["words"], entry["speakers"]) == (2 * once["words"], once["speakers"])
    assert len({seed for t in run.grid.tasks(TrainRequest) for seed in t.body.seeds.values()}) > 18
    assert list(entry["groups"]["age"]) == ["30 to <40", "40 to <50"]
    for groups in entry["groups"].values():
        assert sum(group["errors"] for group in groups.values()) == entry["errors"]


@pytest.mark.slow
def test_a_sweep_point_is_the_run_with_that_value(study, plain, tmp_path):
    keys = {"out": tmp_path, "sweep": "clusters=2,3,99", "methods": "fcpfl,cpfl"}
    run = study(**keys)
    sweep = run.results["sweep"]
    two, three, refused = sweep["points"]
    assert three["methods"]["fcpfl"]["ci95"] == plain.results["methods"]["fcpfl"]["ci95"]
    assert two["methods"]["cpfl"]["clustering"]["mean_members"] == 27 / 2
    assert "too few for 99 clusters" in refused["refused"]
    best = min((two, three), key=lambda point: point["methods"]["fcpfl"]["dev_wer"])
    assert sweep["chosen"] == best["value"] == len(run.models())
    assert len(list(tmp_path.rglob("warm-up-*"))) == 1
    tested = [(c["method"], c["value"], c["reference_value"]) for c in sweep["comparisons"]]
    other = 5 - best["value"]
    assert sorted(tested) == [("cpfl", 2, 2), ("cpfl", 3, 3), ("fcpfl", other, best["value"])]
    assert not study(resume=True, **keys).grid.tasks(TrainRequest)


def test_a_sweep_that_changes_the_split_picks_no_winner(study, corpus, tmp_path):
    rows = [{key: row[key] for key in ("audio", "speaker", "text")} for row in rows_of(corpus)]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    run = study(manifest, sweep="split-by=speaker,utterance", method="finetuned")
    sweep = run.results["sweep"]
    assert (sweep["chosen"], sweep["chosen_on_dev"], sweep["comparisons"]) == ("speaker", False, [])
    assert "changes the split" in (run.folder / "report.html").read_text()


def test_without_fcpfl_the_federated_method_is_set_against_local(study):
    results = study(methods="local,fedavg", rounds=1).results
    gains, methods = results["site_gains"], results["methods"]
    assert (results["exported"], gains["method"], gains["reference"]) == (
        "fedavg",
        "fedavg",
        "local",
    )
    for site, gain in gains["sites"].items():
        joined, alone = (methods[name]["sites"][site]["wer"] for name in ("fedavg", "local"))
        assert gain["difference"] == pytest.approx(joined - alone)


def test_refused_clusters_cost_no_training_and_leave_the_folder_free(study, corpus, tmp_path):
    grid = LocalGrid.simulating(corpus)
    with pytest.raises(InputError, match="No membership reaches"):
        study(out=tmp_path, grid=grid, methods="fedavg,fcpfl", membership_threshold=1.0)
    assert not grid.tasks(TrainRequest)
    study(out=tmp_path, method="finetuned")
    regrouped = study(out=tmp_path, resume=True, method="finetuned", group_by="sex")
    assert list(regrouped.results["methods"]["finetuned"]["groups"]["sex"]) == ["F", "M"]


def test_a_sweep_over_backbones_exports_the_best_one_whole(study, tiny, corpus, tmp_path):
    untaught = tiny_backbone(tmp_path / "untaught", seed=1)
    run = study(sweep=f"backbone={untaught},{tiny}", method="weighted", rounds=1)
    sweep, reported = run.results["sweep"], run.results["methods"]["weighted"]
    assert (sweep["chosen"], sweep["chosen_on_dev"]) == (str(tiny), True)
    assert errors_of(run.folder / "model", corpus) == (reported["errors"], reported["cer"])
    copied = run.folder / "model/untrained-backbone/model.safetensors"
    assert copied.read_bytes() == (tiny / "model.safetensors").read_bytes()
