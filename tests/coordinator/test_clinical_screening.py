"""Whole screening runs with histogram trees, scores and transcripts, in one process."""

import csv
import json

import numpy as np
import pytest
import soundfile
from sklearn.metrics import root_mean_squared_error
from typer.testing import CliRunner

from fcpfl_app import InputError, RunError, api, check, load
from fcpfl_app.cli.main import app
from fcpfl_app.coordinator import site_copies
from fcpfl_app.corpus.manifest import read, read_manifest
from fcpfl_app.launch import launcher
from fcpfl_app.metrics.results import load_results, parse_results
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.screening import SumGradientsRequest, scaler_part
from fcpfl_app.screening import search
from tests.builders import RATE, rows_of, write_manifest
from tests.checks import distance
from tests.grid import LocalGrid
from tests.screening.builders import description, speak, voice_corpus

TREES = {"models": "xgboost-histogram", "test_seeds": 1}


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    usual = search.untuned
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "untuned", lambda *a: usual(*a).model_copy(update={"steps": 6}))
        yield


def hospitals(manifest, **policy):
    nodes = [{"site": s, "manifest": str(manifest), **policy} for s in ("north", "south")]
    return LocalGrid(nodes, {})


def invoke(*words):
    done = CliRunner().invoke(app, list(map(str, words)))
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Enough test speakers for a clear verdict."""
    sites = ("north", "ad hc mci", 36), ("south", "ad hc", 24)
    return voice_corpus(tmp_path_factory.mktemp("many"), sites)


@pytest.fixture(scope="module")
def grown(screen, many):
    return screen(many, **TREES, leave_one_site_out="auto")


def test_federated_trees_are_the_centralised_ones_and_masks_change_nothing(screen, grown, many):
    score = {row["paradigm"]: row["macro_f1"] for row in grown.results["overall"]}
    assert score["federated"] == score["centralised"] > 0.9
    masked = screen(
        many, **TREES, secure_aggregation=True, paradigms="federated", leave_one_site_out="auto"
    )
    assert distance(masked.models(), grown.models()) < 1e-5
    sent = {reply.body.wire_name for reply in map(wire.opened, masked.grid.received) if reply.parts}
    assert sent == {"Masked"} and masked.results["leave_one_site_out"] is None
    with pytest.raises(InputError, match="leave-one-site-out = false"):
        screen(**TREES, secure_aggregation=True, leave_one_site_out=True)


def test_a_site_that_is_left_out_gives_nothing_to_its_model(grown):
    """Only north has mci, so a model from south alone cannot find it there."""
    found = load_results(grown.folder).leave_one_site_out
    assert found.sites["north"].macro_f1 < 2 / 3 < found.sites["south"].macro_f1
    first = sorted(grown.grid.tasks(SumGradientsRequest)[:2], key=lambda task: task.body.site)
    assert [{job.without for job in task.body.jobs.values()} for task in first] == [{0, 2}, {0, 1}]
    assert first[1].parts[scaler_part("egemaps", 1)]["labels"][2] == 0
    copy = json.loads(site_copies.for_site(grown.results, "south", sharing=[]))
    assert list(copy["leave_one_site_out"]["sites"]) == ["south"]
    labels = parse_results(copy).clinical["federated"].by_person.labels
    assert labels["ad"].auc and not labels["mci"].auc


def test_the_report_and_the_model_give_one_verdict(screen, grown, many, tmp_path):
    page, good = (grown.folder / "report.html").read_text(), rows_of(many)[1]["audio"]
    assert "<h1>The exported model clearly beat the commonest label and age and sex alone." in page
    assert "by cross-validation" not in page
    assert not load(grown.folder / "model").predict(good).warnings
    rows = [row | {"age": 50 + 15 * "ahm".index(row["label"][0])} for row in rows_of(many)]
    run = screen(write_manifest(tmp_path / "m.csv", rows), **TREES)
    page = (run.folder / "report.html").read_text()
    assert "should not be used, because it has not clearly beaten age and sex alone" in page
    assert "Age alone predicts the label" in page and "length alone" not in page
    for model in ("model", "sites/north/own-model"):
        assert "should not be used" in invoke("predict", run.folder / model, good).stderr


def test_predict_flags_what_is_unlike_training_and_joins_a_person(grown, voices, tmp_path):
    soundfile.write(other := tmp_path / "syllables.wav", speak([4, 3], [0.5]), RATE)
    files, model = [row["audio"] for row in rows_of(voices)[:2]], grown.folder / "model"
    *usual, odd = map(
        json.loads, invoke("predict", model, *files, other, "--json").stdout.splitlines()
    )
    assert [line["unlike_training"] for line in (*usual, odd)] == [False, False, True]
    assert "syllables.wav is unlike the training data" in odd["warnings"][0]
    person = json.loads(invoke("predict", model, *files, "--person", "--json").stdout)
    assert person["calibrated"]["ad"] == pytest.approx(
        np.mean([u["calibrated"]["ad"] for u in usual])
    )
    assert (person["label"], person["flagged"]) == ("ad", ["ad"])


def test_a_hospital_gives_only_the_groups_that_it_allows(screen, grown, voices):
    assert list(grown.results["clinical"]["federated"]["groups"]) == ["age", "sex"]
    run = screen(grid=hospitals(voices, groups="age:20"), paradigms="federated", **TREES)
    assert list(run.results["clinical"]["federated"]["groups"]) == ["age"]
    assert run.results["overall"][0]["macro_f1"] > 0.8
    with pytest.raises(RunError, match="policy does not allow"):
        screen(grid=hospitals(voices, histograms=False), **TREES)


def test_odd_sites_neither_hide_a_baseline_nor_fail_a_good_model(screen, many, tmp_path):
    rows = [row | {"age": 50 + 15 * "ahm".index(row["label"][0])} for row in rows_of(many)]
    for at, row in enumerate(rows):
        row["split"] = "test" if at // 2 % 4 == 0 else "train"
        if (row["site"], row["label"]) == ("south", "hc") and at % 8 < 4:
            row |= {"site": "controls", "split": "test" if at < 96 else "train"}
    for row in rows[:6]:
        row |= {"site": "outside", "split": "test"}
    keys = {"paradigms": "federated", "leave_one_site_out": True, **TREES}
    found = load_results(screen(write_manifest(tmp_path / "m.csv", rows), **keys).folder)
    assert found.unbeaten("federated") == ["age-sex"]
    assert found.baselines_overall["age-sex"].speakers == found.overall[0].speakers - 3
    assert "outside" in found.leave_one_site_out.sites


@pytest.fixture
def mmse(voices):
    levels = {"ad": 15, "mci": 22, "hc": 29}
    return [row | {"MMSE": levels[row.pop("label")]} for row in rows_of(voices)]


def test_every_model_and_paradigm_predicts_a_score(screen, mmse, tmp_path):
    path = write_manifest(tmp_path / "m.csv", [{k: r[k] for k in r if k != "label"} for r in mmse])
    run = screen(
        path, target="mmse", models="xgboost-histogram,xgboost,mlp", test_seeds=1, drawn=True
    )
    results = run.results
    assert len(results["overall"]) == 12 and list(results["baselines_overall"]) == [
        "mean",
        "site-mean",
        "age-sex",
    ]
    assert (
        max(r["rmse"] for r in results["overall"])
        < 0.8 * results["baselines_overall"]["mean"]["rmse"]
    )
    assert results["overall"][2]["rmse"] == pytest.approx(results["overall"][0]["rmse"])
    with (run.folder / "sites/north/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    model = load(run.folder / "sites/north/own-model")
    said = [model.predict(row["audio"]).score for row in rows]
    (row,) = [
        r
        for r in results["results"]
        if (results["kept_at_sites"] | {"site": "north"}).items() <= r.items()
    ]
    assert row["rmse"] == pytest.approx(
        root_mean_squared_error([float(r["score"]) for r in rows], said)
    )
    assert "Predicted mmse" in (run.folder / "report.html").read_text()
    assert check(path, target="mmse").usable == 54
    with pytest.raises(RunError, match="target"):
        screen(grid=hospitals(path), target="mmse", **TREES)


def test_the_launcher_takes_a_manifest_without_labels(mmse, tmp_path, monkeypatch):
    def reached(config, workers, cluster):
        raise RunError(f"Flower would start for {config.target}.")

    monkeypatch.setattr(launcher, "simulation", reached)
    path = write_manifest(tmp_path / "m.csv", mmse)
    with pytest.raises(RunError, match="would start for mmse"):
        api.screen(path, out=tmp_path / "run", target="mmse")


def test_tuning_a_score_keeps_the_lowest_error(screen, mmse, tmp_path):
    path, keys = write_manifest(tmp_path / "m.csv", mmse), {"trials": 3, "paradigms": "local"}
    run = screen(grid=hospitals(path, targets="mmse"), target="MMSE", **TREES, **keys)
    (trials,) = json.loads((run.folder / "checkpoints/tuning.json").read_text())["trials"].values()
    errors = [-np.average(list(trial["sites"].values()), weights=[15, 12]) for trial in trials]
    assert 0 < run.results["overall"][0]["cv_rmse"] == pytest.approx(min(errors))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[3].update(MMSE=""), "row 5: mmse is empty"),
        (lambda rows: rows[3].update(MMSE="24/30"), "row 5: mmse is '24/30', which is not a score"),
        (lambda rows: [row.update(MMSE=30) for row in rows], "the same mmse in every training row"),
        (lambda rows: [row.update(moca=row.pop("MMSE")) for row in rows], "'mmse' is not a known"),
        (
            lambda rows: [r.update(text="", audio=r["audio"] * (r is not rows[3])) for r in rows],
            "row 5: it has neither audio nor text",
        ),
    ],
)
def test_a_bad_target_is_refused(screen, mmse, tmp_path, change, message):
    change(mmse)
    with pytest.raises(InputError, match=message):
        screen(write_manifest(tmp_path / "m.csv", mmse), target="mmse")


def test_a_manifest_with_some_transcripts_alone_is_taken_for_screening(mmse, tmp_path):
    """A withdrawal reads every manifest this way."""
    rows = [
        row | {"text": "words", "audio": row["audio"] * (at > 0)} for at, row in enumerate(mmse)
    ]
    assert read(write_manifest(tmp_path / "m.csv", rows), labelled=False).task == "screening"


def test_numeric_labels_point_to_target(screen, mmse, tmp_path):
    path = write_manifest(tmp_path / "m.csv", [row | {"label": row["MMSE"]} for row in mmse])
    assert "numeric labels" in [warning.kind for warning in check(path).warnings]
    run = screen(path, paradigms="local", **TREES)
    assert any('set target = "label"' in line for line in run.lines)
    assert (
        screen(path, target="label", paradigms="local", **TREES).results["overall"][0]["rmse"] < 4
    )


def test_chat_files_without_audio_are_imported_screened_and_predicted(
    screen, sentence_model, voices, tmp_path
):
    random, path = np.random.default_rng(0), tmp_path / "m.csv"
    for person in range(60):
        group = ("Control", "ProbableAD")[person % 2]
        turns = "".join(
            f"*PAR:\t{said} .\n*INV:\tsecret .\n" for said in description(random, person % 2)
        )
        (tmp_path / f"{person:03}-0.cha").write_text(
            "@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tPAR Participant, INV Investigator\n"
            f"@ID:\teng|Made|PAR|70;|female|{group}||Participant|||\n{turns}@End\n"
        )
    invoke("import", "chat", tmp_path, "--task", "screening", "--out", path)
    assert "secret" not in path.read_text() and " uh " in path.read_text()
    with pytest.raises(InputError, match=r'no audio.*feature-sets = "transcript"'):
        screen(path)
    keys = {"feature_sets": "transcript", "sentence_model": str(sentence_model), **TREES}
    assert check(path, feature_sets="transcript").usable == 60
    with pytest.raises(InputError, match="row 2 lacks audio"):
        screen(path, transcripts="recogniser", **keys)
    run = screen(path, **keys)
    assert min(row["macro_f1"] for row in run.results["overall"]) > 0.8
    assert "from the manifest&#39;s typed text" in (run.folder / "report.html").read_text()
    model, row = load(run.folder / "model"), read_manifest(path, "screening")[1]
    assert model.predict(tmp_path / "001-0.cha") == model.predict_text(row.text)
    assert model.predict_text(row.text).label == row.label
    with pytest.raises(InputError, match="learned from typed ones"):
        model.predict(rows_of(voices)[0]["audio"])


def test_unless_every_row_has_text_the_recogniser_gives_it_all(screen, tiny, voices, tmp_path):
    rows = [row | {"text": "typed" * (row["site"] == "north")} for row in rows_of(voices)]
    path = write_manifest(tmp_path / "m.csv", rows)
    keys = {"feature_sets": "transcript,recognition", "sentence_model": "none", **TREES}
    grid = hospitals(path, backbones=str(tiny))
    run = screen(grid=grid, backbone=str(tiny), paradigms="federated", **keys)
    assert run.results["transcripts"] == "recogniser"
    model = load(run.folder / "model")
    assert model.predict(rows[0]["audio"]).label in run.results["labels"]
    with pytest.raises(InputError, match="learned from audio"):
        model.predict_text("typed")
