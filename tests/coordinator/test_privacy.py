"""Whole runs with secure aggregation and with differential privacy."""

import json
import shutil

import numpy as np
import pytest

from baselines import METHODS
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.base.weights import flat
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator import waves
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.deploy import certificates
from fcpfl_app.privacy import masks, noise
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.recognition import TrainReply
from fcpfl_app.recognition import noisy_training
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.conftest import Finished
from tests.deploy.rig import command
from tests.grid import LocalGrid

SITES = ("north", "south", "west")
MLP = {"models": "mlp", "paradigms": "local,federated,centralised"}


def kinds(run):
    return {wire.header(reply.content, "kind") for reply in run.grid.received}


@pytest.fixture
def three(voices, tmp_path):
    """The voices, with every third speaker moved to a third site."""
    rows = rows_of(voices)
    moved = list(dict.fromkeys(row["speaker"] for row in rows))[::3]
    rows = [row | {"site": "west"} if row["speaker"] in moved else row for row in rows]
    return write_manifest(tmp_path / "three.csv", rows)


@pytest.fixture
def hospitals(corpus, tiny, tmp_path):
    """Three with keys. Keywords name a site, and give lines for its policy."""
    prints = {}
    for site in SITES:
        (tmp_path / site).mkdir()
        public = certificates.make_node_key(tmp_path / site / "node.key")
        prints[site] = certificates.fingerprint(public)

    def make(pinning=SITES, meddle=None, manifest=corpus, **lines):
        for site in SITES:
            head = [f"site = '{site}'", f"manifest = '{manifest}'", f"backbones = ['{tiny}']"]
            policy = "\n".join([*head, "min-speakers = 1", lines.get(site, "")])
            (tmp_path / site / "site.toml").write_text(policy)
            if site in pinning:
                command("deploy", "pin", tmp_path / site, *map("=".join, prints.items()))
        configs = [{"policy": str(tmp_path / site / "site.toml")} for site in SITES]
        return LocalGrid(configs, {}, meddle=meddle)

    make.prints = prints
    return make


@pytest.mark.parametrize("method", ["fcpfl", "fcpfl-plus", "fedavg"])
def test_a_masked_round_is_the_plain_one_at_two_more_exchanges(study, method):
    plain, masked = (study(method=method, rounds=1, secure_aggregation=on) for on in (False, True))
    assert distance(masked.models(), plain.models()) == pytest.approx(0, abs=1e-5)
    ours, theirs = (run.results["methods"][method] for run in (masked, plain))
    assert ours["history"][1]["loss"] == pytest.approx(theirs["history"][1]["loss"])
    assert ours["wer"] == theirs["wer"]
    assert ours["bytes_up"] + ours["bytes_down"] < 2 * (theirs["bytes_up"] + theirs["bytes_down"])
    extra = masked.results["protocol"]["exchanges"] - plain.results["protocol"]["exchanges"]
    assert [run.results["privacy"]["secure_aggregation"] for run in (plain, masked)] == [
        False,
        True,
    ]
    assert "Update" in kinds(plain) - kinds(masked)
    if method == "fedavg":
        assert extra == 2
    else:
        assert (extra, "Usage" in kinds(masked)) == (4, False)
        assert ours["clustering"] == theirs["clustering"] | {"site_weights": {}}
    assert not list(masked.folder.glob("sites/*/.sums/*"))


def test_a_model_that_travels_in_pieces_is_masked_piece_by_piece(study, monkeypatch):
    plain = study(rounds=1)
    monkeypatch.setattr(waves, "IN_FLIGHT_BYTES", 1)
    masked = study(rounds=1, secure_aggregation=True)
    assert distance(masked.models(), plain.models()) == pytest.approx(0, abs=1e-5)


def test_clustering_sums_are_masked_too(study, corpus, tmp_path):
    rows = write_manifest(tmp_path / "m.csv", [r for r in rows_of(corpus) if r["site"] != "server"])
    keys = {"rounds": 1, "warmup_epochs": 0, "method": "fcpfl-plus"}
    plain, masked = (study(rows, secure_aggregation=on, **keys) for on in (False, True))
    ours, theirs = (
        json.loads((r.folder / "model/model.json").read_text()) for r in (masked, plain)
    )
    assert np.allclose(ours["router"]["centres"], theirs["router"]["centres"])
    assert "Sums" in kinds(plain) - kinds(masked)


def test_the_scaler_and_the_network_are_masked_in_screening(screen):
    plain, masked = (screen(secure_aggregation=on, **MLP) for on in (False, True))
    assert distance(masked.models(), plain.models()) == pytest.approx(0, abs=1e-3)
    sent = [wire.unpack(reply.content) for reply in masked.grid.received]
    assert {reply.body.wire_name for reply in sent if reply.parts and reply.body.site} == {"Masked"}


def test_what_needs_single_replies_is_refused_before_any_work(study, screen, hospitals):
    with pytest.raises(InputError, match="xgboost needs each site's own trees"):
        screen(secure_aggregation=True)
    grid = hospitals(west="secure-aggregation = true")
    with pytest.raises(InputError, match="policy of west requires secure aggregation, but fltac"):
        study(grid=grid, method="fltac")
    assert {task.body.wire_name for task in grid.sent} == {"Hello"}


@pytest.mark.parametrize(("pinning", "on"), [(SITES, True), (SITES[:2], False)])
def test_auto_masks_if_all_have_pinned(study, hospitals, pinning, on):
    run = study(grid=hospitals(pinning), method="weighted", rounds=1)
    assert (run.results["privacy"]["secure_aggregation"], "Masked" in kinds(run)) == (on, on)
    assert on or any("west must first pin" in line for line in run.lines)
    assert (
        f"Secure aggregation was {'on' if on else 'off'}"
        in (run.folder / "report.html").read_text()
    )


def test_a_site_holds_to_its_requirements_against_the_coordinator(study, hospitals, monkeypatch):
    monkeypatch.setattr("fcpfl_app.coordinator.protection.settle", lambda *arguments: None)
    for line in ("secure-aggregation = true", "dp-epsilon = 8"):
        with pytest.raises(RunError, match="'west' failed: its policy does not allow"):
            study(grid=hospitals(west=line), method="weighted", rounds=1, quorum=3)


def test_a_coordinator_cannot_stand_in_the_middle(study, hospitals, monkeypatch):
    true, own = Cohort.key_of, masks.public_text(masks.simulated_identity("x").public_key())
    monkeypatch.setattr(Cohort, "key_of", lambda c, site: own if site == "west" else true(c, site))
    grid = hospitals()
    with pytest.raises(RunError, match="a key that it has not pinned"):
        study(grid=grid, method="weighted", rounds=1)
    assert not [reply for reply in grid.received if reply.content.array_records]


@pytest.mark.parametrize("step", ["Train", "Mask", "Unmask"])
@pytest.mark.slow
def test_a_drop_out_costs_the_round_its_own_share_at_most(study, hospitals, step):
    def losing(kind):
        return lambda task, r: (
            None if (task.body.wire_name == kind and task.body.site == "west") else r
        )

    keys = {"method": "weighted", "rounds": 1}
    masked = study(grid=hospitals(meddle=losing(step)), **keys)
    lost = None if step == "Unmask" else losing("Train")
    plain = study(grid=hospitals(meddle=lost), secure_aggregation=False, **keys)
    assert distance(masked.models(), plain.models()) == pytest.approx(0, abs=1e-5)
    assert {incident["site"] for incident in masked.results["incidents"]} == {"west"}


def test_the_smallest_cohort_stops_a_sum_of_two(study, hospitals):
    def meddle(task, reply):
        return None if (task.body.wire_name == "Train" and task.body.site == "west") else reply

    with pytest.raises(RunError, match="needs 3 sites, and has 2"):
        study(grid=hospitals(meddle=meddle, north="min-cohort = 3"), method="weighted", rounds=1)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (["south"], "not a name and a fingerprint"),
        (["north=" + "0" * 32, "south={south}"], "this hospital is 'north'"),
        (["south={south}", "west={south}"], "repeats a name or a key"),
        (["north={north}"], "at least one other"),
    ],
)
def test_a_wrong_pin_is_named_and_changes_nothing(hospitals, tmp_path, entries, words):
    hospitals()
    before = command("deploy", "pin", tmp_path / "north")
    with pytest.raises(InputError, match=words):
        command(
            "deploy", "pin", tmp_path / "north", *(e.format(**hospitals.prints) for e in entries)
        )
    assert command("deploy", "pin", tmp_path / "north") == before
    assert hospitals.prints["west"] in before


@pytest.mark.parametrize("task", ["asr", "screening"])
def test_a_copy_has_only_the_scores_that_their_sites_share(
    study, screen, hospitals, three, tmp_path, task
):
    if task == "asr":
        grid = hospitals((), south="share-scores = true")
        run = study(grid=grid, methods="fcpfl,alone,local", rounds=1)
    else:
        grid = hospitals((), manifest=three, south="share-scores = true")
        run = screen(grid=grid, models="mlp")

    def scored(results):
        if task == "screening":
            return {
                row["site"]
                for key in ("results", "baselines", "importance")
                for row in results[key]
            }
        tables = [*results["methods"].values(), results["joining"], results["site_gains"]]
        return {site for table in tables for site in table["sites"]}

    (copy,) = (tmp_path / "north/records/runs").iterdir()
    assert (scored(run.results), scored(Finished(copy, None).results)) == (
        set(SITES),
        {"north", "south"},
    )
    page = (copy / "report.html").read_text()
    assert ("leaves out the scores of west" in page, "for lack of" in page) == (True, False)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"method": "fcpfl"}, "Choose weighted"),
        ({"methods": "weighted,fltac"}, "fltac"),
        ({"tuning": "full"}, "a whole model"),
        ({"sweep": "rounds=1,2"}, "sweep"),
        ({"task": "screening", "models": "xgboost"}, "trees"),
        ({"task": "screening", "trials": 2}, "tuning"),
        ({"task": "screening", "feature-sets": "wav2vec-pca"}, "wav2vec-pca"),
    ],
)
def test_what_noise_cannot_cover_is_refused(keys, words):
    resolve([{"dp-epsilon": 3, "task": keys.get("task", "asr")}], METHODS)
    with pytest.raises(InputError, match=words):
        resolve([{"dp-epsilon": 3, **keys}], METHODS)


def test_screening_spends_its_epsilon_once_and_says_what_is_outside(
    screen, hospitals, three, tmp_path
):
    def start(**keys):
        grid = hospitals(manifest=three, west="dp-epsilon = 4")
        return screen(grid=grid, dp_epsilon=3, quorum=3, models="mlp", **keys)

    run = start()
    privacy, model = run.results["privacy"], run.models()
    assert (2.97 < privacy["epsilon"] <= 3, privacy["secure_aggregation"]) == (True, True)
    page = (run.folder / "report.html").read_text()
    assert f"\u03b5 = {np.ceil(100 * privacy['epsilon']) / 100:.2f}" in page
    assert "The mean and spread of each feature" in page
    assert distance(start(out=run.folder, resume=True).models(), model) == 0
    spent = json.loads(command("audit", tmp_path / "west", "--json"))["privacy"]
    assert spent == {"epsilon": privacy["epsilon"], "delta": 1e-5, "budget": 4}
    with pytest.raises(RunError, match="'west' failed: the run would pass its privacy budget"):
        start()
    with pytest.raises(InputError, match="policy of west requires differential privacy"):
        screen(grid=hospitals(manifest=three, west="dp-epsilon = 4"), models="mlp")


def test_a_recognisers_update_has_the_stated_noise_and_bound(study, corpus, tmp_path, monkeypatch):
    def north(manifest):
        keys = {"method": "weighted", "rounds": 1, "dp_epsilon": 3, "dp_clip": 0.01}
        run = study(manifest, **keys)
        (task,) = (
            t for t in run.grid.sent if t.body.wire_name == "Train" and t.body.site == "north"
        )
        replies = (wire.unpack(reply.content) for reply in run.grid.received)
        (reply,) = (r for r in replies if isinstance(r.body, TrainReply) and r.body.site == "north")
        update = dict(reply.parts[SHARED])
        patients = update.pop("#weight")[0]
        assert (reply.body.loss, 2.97 < run.results["privacy"]["epsilon"] <= 3) == (0, True)
        return patients * (flat(update) - flat(task.parts[SHARED])), task.body.noise

    noisy, asked = north(corpus)
    monkeypatch.setattr(noise, "_gaussian", np.zeros)
    clean, _ = north(corpus)
    assert (noisy - clean).std() == pytest.approx(asked.multiplier * 0.01, rel=0.1)
    rows = rows_of(corpus)
    victim = next(r["speaker"] for r in rows if (r["site"], r["split"]) == ("north", "train"))
    other = [r | {"text": r["text"][::-1]} if r["speaker"] == victim else r for r in rows]
    moved = np.linalg.norm(north(write_manifest(tmp_path / "m.csv", other))[0] - clean)
    assert 0.002 < moved <= 2 * 0.01 * 1.001


def test_a_run_with_noise_that_is_cut_short_and_moved_resumes_within_its_epsilon(
    study, tmp_path, monkeypatch
):
    train, calls = noisy_training.train, []

    def failing_once(*arguments):
        calls.append(1)
        return 1 / 0 if len(calls) == 5 else train(*arguments)

    monkeypatch.setattr(noisy_training, "train", failing_once)
    keys = {"method": "weighted", "dp_epsilon": 3, "secure_aggregation": True}
    with pytest.raises(RunError, match="an unexpected error"):
        study(out=tmp_path / "run", **keys)
    shutil.move(tmp_path / "run", tmp_path / "moved")
    run = study(out=tmp_path / "moved", resume=True, cache_gb=5, **keys)
    assert (len(calls), 2.97 < run.results["privacy"]["epsilon"] <= 3) == (3 * 2 + 1, True)


@pytest.mark.slow
def test_screening_with_noise_resumes_after_a_site_missed_a_round(screen, hospitals, three):
    def meddle(task, reply):
        missed = task.body.wire_name == "Fit" and (task.body.site, task.body.round) == ("west", 1)
        return None if missed else reply

    first = screen(grid=hospitals(manifest=three, meddle=meddle), dp_epsilon=3, models="mlp")
    model = first.models()
    again = screen(
        grid=hospitals(manifest=three), dp_epsilon=3, models="mlp", out=first.folder, resume=True
    )
    assert distance(again.models(), model) == 0


def test_masks_sample_only_sites_that_can_train(study, corpus, tmp_path):
    rows = [r for r in rows_of(corpus) if (r["site"], r["split"]) != ("west", "train")]
    keys = {"method": "weighted", "site_fraction": 0.67, "rounds": 3, "secure_aggregation": True}
    history = study(write_manifest(tmp_path / "m.csv", rows), **keys).results["methods"][
        "weighted"
    ]["history"]
    assert all(entry["loss"] for entry in history)


@pytest.mark.parametrize(
    "keys",
    [{"sweep": "clusters=2,3"}, {"repeats": 2, "methods": "cbfl,local"}],
    ids=["sweep", "repeats"],
)
@pytest.mark.slow
def test_other_kinds_of_run_give_the_same_wer_under_masks(study, keys):
    plain, masked = (study(rounds=1, secure_aggregation=on, **keys) for on in (False, True))
    ours, theirs = ({n: m["wer"] for n, m in r.results["methods"].items()} for r in (masked, plain))
    assert (ours, masked.results["privacy"]["secure_aggregation"]) == (theirs, True)
