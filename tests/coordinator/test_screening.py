"""Whole screening runs, in one process."""

import csv
import json

import numpy as np
import pytest
import soundfile
from flwr.app import Message
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from fcpfl_app import load
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.cli.main import app
from fcpfl_app.corpus import splits
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.metrics.results import parse_results
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.screening import EvaluateClassifiersRequest, FitRequest
from fcpfl_app.screening import usable
from fcpfl_app.screening.prediction import Predictor
from fcpfl_app.screening.table import folds_of
from tests.builders import RATE, rows_of, silence, write_manifest
from tests.checks import distance
from tests.grid import LocalGrid

PROTOCOL = splits.SplitSpec(seed=0, split_by="speaker", simulated_sites=3, server_share=0.3)
TUNED = {"trials": 4, "trials_at_once": 2, "folds": 2, "paradigms": "local,personalised"}


@pytest.fixture(scope="module")
def screened(screen):
    return screen(test_seeds=1)


def hospitals(manifest, min_speakers=1, **options):
    nodes = [
        {"site": s, "manifest": str(manifest), "min-speakers": min_speakers}
        for s in ("north", "south")
    ]
    return LocalGrid(nodes, {}, **options)


def test_every_paradigm_learns_though_a_site_lacks_a_class(screened):
    results = screened.results
    assert len({(r["model"], r["paradigm"], r["site"]) for r in results["results"]}) == 2 * 4 * 2
    assert min(row["macro_f1"] for row in results["overall"]) > 0.7
    assert results["baselines_overall"]["majority"]["macro_f1"] < 0.35
    assert list(results["site_gains"]["personalised"]) == ["north", "south"]
    first = [r["macro_f1"] for r in results["results"][:2]]
    assert results["overall"][0]["macro_f1"] == pytest.approx(np.average(first, weights=[15, 12]))
    assert Predictor(screened.folder / "sites/south/own-model").card.labels == ["ad", "hc", "mci"]


@pytest.mark.parametrize("paradigm", ["federated", "personalised"])
def test_exported_models_give_the_reported_scores(screened, paradigm):
    results, folder = screened.results, screened.folder / "sites/north"
    predictor = load(screened.folder / "model" if paradigm == "federated" else folder / "own-model")
    with (folder / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    chances = [predictor.predict(folder / row["audio"]).probabilities for row in rows]
    said, truth = [max(c, key=c.get) for c in chances], [row["label"] for row in rows]
    wanted = results["chosen"][paradigm] | {"site": "north"}
    (row,) = [row for row in results["results"] if wanted.items() <= row.items()]
    assert row["macro_f1"] == pytest.approx(
        f1_score(truth, said, labels=sorted(set(truth)), average="macro")
    )
    kept = [float(row["p(hc)"]) for row in rows]
    assert (kept == pytest.approx([c["hc"] for c in chances])) == (paradigm == "personalised")


def test_predict_goes_past_audio_that_it_cannot_measure(screened, plain, voices, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", silence(1), RATE)
    good, model = rows_of(voices)[1], str(screened.folder / "model")
    done = CliRunner().invoke(
        app, ["predict", model, str(tmp_path / "quiet.wav"), good["audio"], "--json"]
    )
    line = json.loads(done.stdout)
    assert (done.exit_code, line["audio"], line["label"]) == (2, good["audio"], good["label"])
    assert sum(line["probabilities"].values()) == pytest.approx(1)
    assert "quiet.wav is silent" in done.stderr
    with pytest.raises(InputError, match="Use fcpfl transcribe"):
        Predictor(plain.folder / "model")


@pytest.mark.slow
def test_with_shuffled_labels_every_paradigm_is_at_chance(screen, tmp_path, monkeypatch):
    """Each speaker's features are a signature, so any leak between splits or folds would score."""
    from fcpfl_app.screening.extraction import Extractor
    from tests.screening.builders import buzz

    def signature(self, wave, measure):
        return np.random.default_rng(len(wave) // 10).normal(size=16)

    monkeypatch.setattr(Extractor, "_measure", signature)
    monkeypatch.setattr(usable, "_has_voice", lambda wave: True)
    rows, labels = [], np.random.default_rng(0).permutation(["a", "b"] * 100)
    for person, take in np.ndindex(200, 2):
        name = f"{person}-{take}.wav"
        soundfile.write(tmp_path / name, buzz(100, 0.7)[: 8000 + 10 * person + take], RATE)
        rows.append({"audio": name, "speaker": person, "label": labels[person]})
    keys = {"feature_sets": "rhythm", "trials": 1, "folds": 2, "test_seeds": 1}
    results = screen(write_manifest(tmp_path / "m.csv", rows), **keys).results
    assert len(results["overall"]) == 8
    assert parse_results(results).unbeaten("federated")
    for row in results["overall"]:
        assert row["cv_macro_f1"] == pytest.approx(0.5, abs=0.13)
        assert row["macro_f1"] == pytest.approx(0.5, abs=0.22)


def rows_with(labels, takes=3):
    return [
        Row(None, n * takes + take, None, f"p{n}", "", site=f"s{n % 2}", label=label)
        for n, label in enumerate(labels)
        for take in range(takes)
    ]


def test_no_speaker_crosses_a_split_or_a_fold_and_folds_are_balanced():
    rows = usable.assigned(rows_with("aabbcc" * 10), PROTOCOL)
    assert len({(row.speaker, row.split) for row in rows}) == 60
    folds = folds_of(rows, 4, 0)
    assert set(folds) == {row.speaker for row in rows if row.split == "train"}
    assert np.bincount(list(folds.values())).tolist() == [12] * 4


def test_the_split_is_the_least_divergent_of_thirty():
    rows = [row for row in rows_with("aaaaaabbbbcc" * 5, 1) if row.site == "s0"]

    def divergence(tested):
        sides = [[r.label for r in rows if (r.speaker in tested) == side] for side in (True, False)]
        return jensenshannon(*([side.count(label) for label in "abc"] for side in sides))

    options = [
        divergence({u[0].speaker for u in order[:6]}) for order in splits.candidates(rows, 0)
    ]
    chosen = {row.speaker for row in usable.assigned(rows, PROTOCOL) if row.split == "test"}
    assert (len(options), len(chosen)) == (30, 6)
    assert divergence(chosen) == pytest.approx(min(options), abs=1e-6)
    assert max(options) > min(options) + 0.1


def test_tuning_resumes_shares_messages_and_never_sees_the_test_speakers(screen, voices, tmp_path):
    whole = screen(models="mlp", **TUNED)
    assert len(whole.grid.tasks(EvaluateClassifiersRequest)) == 2 * (2 + 1)
    assert max(len(task.body.jobs) for task in whole.grid.tasks(FitRequest)) == 2 * 2
    screen(out=tmp_path / "run", models="mlp", **TUNED | {"trials": 2})
    resumed = screen(out=tmp_path / "run", resume=True, models="mlp", **TUNED)
    assert len(resumed.grid.tasks(EvaluateClassifiersRequest)) == 2 * (1 + 1)
    assert resumed.results["overall"] == whole.results["overall"]
    saved = json.loads((whole.folder / "assignment.json").read_text())["rows"]
    rows = [
        {**row, "split": at["split"], "label": "ad" if at["split"] == "test" else row["label"]}
        for row, at in zip(rows_of(voices), saved, strict=True)
    ]
    blind = screen(write_manifest(tmp_path / "m.csv", rows), models="mlp", **TUNED)
    tuning = [(run.folder / "checkpoints/tuning.json").read_text() for run in (whole, blind)]
    assert tuning[0] == tuning[1]
    assert distance(blind.models(), whole.models()) == 0


@pytest.mark.xdist_group("librosa")  # it takes a minute to compile in each worker
@pytest.mark.slow
def test_embeddings_train_on_augmented_copies_and_export_their_backbone(screen, tiny, voices):
    keys = {"feature_sets": "wav2vec-pca,wav2vec", "models": "mlp", "paradigms": "federated"}
    run = screen(backbone=str(tiny), **keys)
    updates = [a for reply in run.grid.received for a in wire.unpack(reply.content).parts.values()]
    sizes = {update[WEIGHT].item() for update in updates if WEIGHT in update}
    assert sizes == {2 * 24, 2 * 20, 24, 20}  # the last two for the folds that calibrate
    assert [np.sum(row["confusion"]) for row in run.results["results"][:2]] == [2 * 6, 2 * 4]
    assert len(load(run.folder / "model").predict(rows_of(voices)[0]["audio"]).probabilities) == 3


def test_hospitals_give_the_simulations_model_and_keep_their_own(screen, screened, voices):
    run = screen(grid=hospitals(voices), test_seeds=1)
    assert distance(run.models(), screened.models()) == 0
    expected = [row for row in screened.results["results"] if row["paradigm"] != "centralised"]
    assert run.results["results"] == expected
    assert not (run.folder / "sites").exists()
    replies = [wire.unpack(reply.content) for reply in run.grid.received]
    assert {r.body.wire_name for r in replies if r.parts} == {"Measured", "Fitted", "Calibrated"}
    assert "secret" not in "".join(reply.body.model_dump_json() for reply in replies)


def test_a_label_that_too_few_speakers_have_never_leaves(screen, voices, tmp_path):
    rows = rows_of(voices)
    rows[0]["label"] = rows[1]["label"] = "secretdisease"
    run = screen(grid=hospitals(write_manifest(tmp_path / "m.csv", rows), 3), models="xgboost")
    assert "secret" not in json.dumps(run.results["labels"]) + json.dumps(run.results["protocol"])
    assert run.results["protocol"]["sites"]["north"]["left_out"] == {"rare label": 2}
    assert all(row["confusion"] is None for row in run.results["results"])
    assert "withheld" in (run.folder / "report.html").read_text()


def test_a_damaged_forest_is_rejected_and_the_round_goes_on(screen, voices):
    def damage(task, reply):
        if not (
            isinstance(task.body, FitRequest) and (task.body.site, task.body.round) == ("south", 2)
        ):
            return reply
        envelope = wire.unpack(reply.content)
        envelope.parts[SHARED]["value"] = envelope.parts[SHARED]["value"] * np.nan
        return Message(content=wire.pack(envelope), metadata=reply.metadata)

    keys = {"models": "xgboost", "paradigms": "federated", "test_seeds": 1}
    run = screen(grid=hospitals(voices, meddle=damage), quorum=1, **keys)
    (incident,) = run.results["incidents"]
    assert "'south' sent an update that is misshapen or not finite" in incident["text"]
    assert len(run.models()[0]["size"]) == 3 * (2 * 100 - 20)
    with pytest.raises(RunError, match="leaves 1 of a quorum of 2"):
        screen(grid=hospitals(voices, meddle=damage), **keys)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row.update(label="hc") for row in rows], "has 1 different labels"),
        (lambda rows: rows[3].update(age="old"), "row 5: age is 'old'"),
        (lambda rows: [row.pop("label") for row in rows], "no 'label' column"),
    ],
)
def test_a_bad_manifest_is_refused(screen, voices, tmp_path, change, message):
    rows = rows_of(voices)
    change(rows)
    with pytest.raises(InputError, match=message):
        screen(write_manifest(tmp_path / "m.csv", rows))


def test_joining_helps_a_site_that_has_never_seen_a_class(screen, voices, tmp_path):
    """North trains on one label and is tested on its other speakers. West only tests."""
    rows = rows_of(voices)
    for row in rows:
        trains = row["site"] == "south" or row["speaker"] in (
            "secretpersonnorth2",
            "secretpersonnorth5",
        )
        row["split"] = "train" if trains else "test"
    rows[-1] |= {"site": "west", "split": "test", "speaker": "w"}
    keys = {"models": "xgboost", "paradigms": "local,federated"}
    run = screen(write_manifest(tmp_path / "m.csv", rows), **keys)
    assert run.results["site_gains"]["federated"]["north"]["verdict"] == "better"
    assert run.results["protocol"]["averaged_sites"] == ["north"]
    page = (run.folder / "report.html").read_text()
    assert '"Verdict">helped</td>' in page
    assert "at west all have one label" in page
    with pytest.raises(InputError, match="No site has both"):
        screen(
            write_manifest(tmp_path / "m.csv", [r for r in rows if r["site"] != "north"]), **keys
        )


def test_test_speakers_are_drawn_from_those_with_usable_rows(screen, voices, tmp_path):
    rows = [r | {"label": ""} if r["age"] in ("60", "61", "62") else r for r in rows_of(voices)]
    rows = [r for r in rows if r["site"] == "north" or r["age"] in ("63", "64")]
    grid = hospitals(write_manifest(tmp_path / "m.csv", rows), 3)
    results = screen(grid=grid, models="mlp").results
    north, south = results["protocol"]["sites"].values()
    assert [amount["speakers"] for amount in north["splits"].values()] == [9, 3]
    assert (south["left_out"], results["incidents"]) == ({"rare label": 4}, [])
