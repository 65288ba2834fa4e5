"""Own parts for each site and each patient, which never leave the site."""

import csv
import json
import os
import shutil
from pathlib import Path

import jiwer
import numpy as np
import pytest
import soundfile

from fcpfl_app import load
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.coordinator import waves
from fcpfl_app.privacy.release import Contribution
from fcpfl_app.protocol.recognition import PersonaliseRequest
from fcpfl_app.recognition import training
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.recognition import handlers
from fcpfl_app.speech import adapters
from tests.builders import RATE, rows_of, sing, write_manifest
from tests.cli.in_process import fcpfl

SITES = ("north", "south")
KEYS = {"personalise": "patient", "clusters": 2, "rounds": 1, "max_rounds": 1, "warmup_epochs": 0}
KEYS |= {"decoder": "beam", "language_model": "none", "split_by": "utterance"}
PEOPLE = {  # site, accent, and the numbers of train, dev and test rows
    "secretlow": ("north", -6, (10, 3, 3)),
    "secrethigh": ("north", 6, (10, 3, 3)),
    "secretfew": ("south", 4, (6, 3, 2)),
    "secretnew": ("south", 4, (0, 0, 2)),
}


@pytest.fixture(scope="module")
def patients(corpus, tmp_path_factory):
    """Only dev and test rows have words of three letters."""
    folder, random = tmp_path_factory.mktemp("patients"), np.random.default_rng(0)
    rows = [row for row in rows_of(corpus) if row["site"] == "server"]
    for speaker, (site, accent, counts) in PEOPLE.items():
        for number, split in enumerate(np.repeat(["train", "dev", "test"], counts)):
            sizes = (2, 2) if split == "train" else (2, 3)
            text = " ".join("".join(random.permutation(list("ABCDE"))[:n]) for n in sizes)
            wave = sing(text, random, random.uniform(0.1, 0.5), random.uniform(0.15, 0.5), accent)
            soundfile.write(path := folder / f"{speaker}{number}.wav", wave, RATE)
            own = {"audio": path, "speaker": speaker, "text": text, "site": site, "split": split}
            rows.append(rows[0] | own)
    return write_manifest(folder / "manifest.csv", rows)


@pytest.fixture(scope="module")
def run(study, patients):
    return study(patients, **KEYS)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "run")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(training, "train", lambda *_: pytest.fail("it trained again"))


def own_model(run, site):
    return run.folder / "sites" / site / "own-model"


def weights_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.safetensors")}


def errors(model, manifest, speaker, split):
    rows = [r for r in rows_of(manifest) if (r["speaker"], r["split"]) == (speaker, split)]
    heard = [model.transcribe(row["audio"]).text for row in rows]
    counts = jiwer.process_words([row["text"] for row in rows], heard)
    return counts.substitutions + counts.deletions + counts.insertions


def test_parts_help_and_a_hospital_gets_the_reported_errors_with_them(run, patients):
    methods = run.results["methods"]
    assert list(methods) == ["pretrained", "fcpfl", "fcpfl+patient"]
    assert methods["fcpfl+patient"]["dev_wer"] < methods["fcpfl"]["dev_wer"]
    assert "patient" in methods["fcpfl+patient"]["personalised"]["kept"]["north"]
    shared, found = load(run.folder / "model"), dict.fromkeys(SITES, 0)
    for speaker, (site, _, (trained, _, _)) in PEOPLE.items():
        own = load(own_model(run, site), patient=speaker if trained else None)
        found[site] += errors(own, patients, speaker, "test")
        if trained:
            before = load(own_model(run, site)) if site == "north" else shared
            assert errors(own, patients, speaker, "dev") <= errors(before, patients, speaker, "dev")
    assert found == {site: s["errors"] for site, s in methods["fcpfl+patient"]["sites"].items()}
    assert "patient data" in (own_model(run, "north") / "PATIENT-DATA.txt").read_text()
    assert "phrase list" not in (run.folder / "report.html").read_text()


def test_a_patient_who_is_named_must_be_known(run, patients):
    audio, south = rows_of(patients)[-1]["audio"], own_model(run, "south")
    few = fcpfl("transcribe", south, audio, "--patient", "secretfew")
    assert "The site's model is used" in few.stderr
    assert (few.returncode, few.stdout) == (0, fcpfl("transcribe", south, audio).stdout)
    for command, model, name, words in (
        (("transcribe", audio), south, "secretlow", "leave --patient out for a new patient"),
        (("evaluate", patients), run.folder / "model", "secretlow", "no parts for single patients"),
        (
            ("transcribe", audio),
            south / "untrained-backbone",
            "secretfew",
            "one model for all patients",
        ),
    ):
        refused = fcpfl(command[0], model, command[1], "--patient", name)
        assert (refused.returncode, words in refused.stderr) == (2, True), refused.stderr


def test_real_sites_make_the_same_parts_and_send_none(
    run, study, federation, patients, monkeypatch
):
    monkeypatch.setattr(waves, "IN_FLIGHT_BYTES", 1)  # so each cluster comes in its own message
    answers = []

    def note(task, reply):
        if isinstance(task.body, PersonaliseRequest) or getattr(task.body, "personalised", False):
            answers.append(reply.content)
        return reply

    real = study(patients, grid=federation(note, SITES, patients), **KEYS)
    assert len(real.grid.tasks(PersonaliseRequest)) == 2 * len(SITES)
    assert answers and not any(content.array_records for content in answers)
    sent = "".join(reply.content["body"]["json"] for reply in real.grid.received)
    assert "secret" not in sent + "".join(p.read_text() for p in real.folder.rglob("*.json"))
    scores = [each.results["methods"]["fcpfl+patient"]["sites"] for each in (real, run)]
    assert scores[0] == scores[1]
    for site in SITES:
        records = Path(os.environ["XDG_STATE_HOME"]) / "fcpfl" / site / "runs"
        (kept,) = records.glob(f"{real.folder.name}-*/own-model")
        assert weights_in(kept) == weights_in(own_model(run, site)) != {}


@pytest.mark.usefixtures("no_training")
@pytest.mark.slow
def test_resuming_and_a_repeated_request_train_nothing_again(run, study, patients, copy):
    assert not study(patients, copy, resume=True, **KEYS).grid.tasks(PersonaliseRequest)
    (copy / "checkpoints/fcpfl/repeat-1/personalised.json").unlink()
    again = study(patients, copy, resume=True, **KEYS)
    assert len(again.grid.tasks(PersonaliseRequest)) == len(SITES)
    for key in ("sites", "dev_wer", "personalised"):
        assert len({str(r.results["methods"]["fcpfl+patient"][key]) for r in (run, again)}) == 1

    shutil.rmtree(copy / "sites/north/personalised/fcpfl/site-0")
    with pytest.raises(InputError, match=r"own parts .* cannot be used.* Restore it"):
        study(patients, copy, resume=True, **KEYS)
    (copy / "sites/north/personalised/fcpfl/index.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"own parts .* cannot be used.* Upgrade fcpfl"):
        study(patients, copy, resume=True, **KEYS)


@pytest.mark.usefixtures("no_training")
def test_a_sites_phrases_are_its_training_rows_and_are_labelled(study, patients, copy):
    keys = KEYS | {"personalise": "site", "site_phrases": True}
    found = study(patients, copy, resume=True, **keys)
    own = found.results["methods"]["fcpfl+site"]["personalised"]
    helped = [site for site in SITES if "phrases" in own["kept"][site]]
    assert helped and own["site_phrases"]
    for site in helped:
        card = json.loads((own_model(found, site) / "model.json").read_text())
        said = {r["text"] for r in rows_of(patients) if (r["site"], r["split"]) == (site, "train")}
        assert {phrase.upper() for phrase in card["decoder"]["vocabulary"]} == said
    assert not json.loads((copy / "model/model.json").read_text())["decoder"]["vocabulary"]
    assert not (own_model(found, "north") / "patients.json").exists()
    with (copy / "tables/methods.csv").open(encoding="utf-8-sig") as file:
        labels = {row["method"]: row["phrase_list"] for row in csv.DictReader(file)}
    assert labels == {"pretrained": "False", "fcpfl": "False", "fcpfl+site": "True"}
    assert "The figures of fcpfl+site used a phrase list" in (copy / "report.html").read_text()
    (line,) = (line for line in found.lines if line.startswith("fcpfl+site: test"))
    assert line.endswith("phrase list")


def test_a_run_from_before_dev_rows_were_set_aside_keeps_its_splits(study, corpus, tmp_path):
    rows = [r for r in rows_of(corpus) if (r["site"], r["split"]) != ("south", "dev")]
    manifest = write_manifest(tmp_path / "m.csv", [r for r in rows if r["site"] != "west"])
    keys = {"method": "weighted", "rounds": 1, "max_rounds": 1, "warmup_epochs": 0}
    folder = (old := study(manifest, **keys)).folder
    before = old.results["protocol"]["sites"]
    (folder / "checkpoints/splits.json").unlink()  # release 96ebc13 wrote none
    found = study(manifest, folder, resume=True, personalise="site", **keys).results
    assert found["protocol"]["sites"] == before
    assert found["methods"]["weighted+site"]["personalised"]["kept"]["south"] == []


@pytest.mark.parametrize("part", [Part("patient"), SHARED], ids=str)
def test_the_gate_lets_no_weights_go_with_the_reply(study, patients, copy, monkeypatch, part):
    def leaking(node, request, parts):
        if not isinstance(request, PersonaliseRequest):
            return handle(node, request, parts)
        weights = Contribution(parts[Part("cluster")], 9)
        return Draft(request.reply(site=request.site), {part: weights})

    handle = handlers.handle
    monkeypatch.setattr(handlers, "handle", leaking)
    with pytest.raises(RunError, match="an unexpected error"):
        study(patients, copy, resume=True, **KEYS | {"personalise": "site"})


def test_a_blend_and_alone_take_own_parts_and_a_mix_is_exact(study, patients, tmp_path):
    rows = [r for r in rows_of(patients) if r["speaker"] != "secrethigh" and r["site"] != "south"]
    keys = KEYS | {"methods": "fcpfl-plus,alone,finetuned", "decoder": "greedy"}
    found = study(write_manifest(tmp_path / "m.csv", rows), **keys, min_sites=1)
    methods = found.results["methods"]
    assert {name for name in methods if "+" in name} == {"fcpfl-plus+patient", "alone+patient"}
    joining = found.results["joining"]
    assert (joining["method"], joining["reference"]) == ("fcpfl-plus+patient", "alone+patient")
    for name in ("fcpfl-plus", "alone"):
        assert methods[f"{name}+patient"]["dev_wer"] <= methods[name]["dev_wer"]
    # The only patient gets the one part that is trained, and a new patient the study's model.
    assert methods["fcpfl-plus+patient"]["personalised"]["kept"]["north"] == ["patient"]
    assert (
        weights_in(found.folder / "model").items() < weights_in(own_model(found, "north")).items()
    )
    own = load(own_model(found, "north"), patient="secretlow")
    assert errors(own, patients, "secretlow", "test") == methods["fcpfl-plus+patient"]["errors"]

    model = SavedModel.exported(own_model(found, "north"))
    recogniser, networks = model.load("cpu")
    states, mix = (
        [recogniser.frozen_states(soundfile.read(rows[-1]["audio"], dtype="float32")[0])],
        [0.2, 0.8],
    )
    merged = model.card.layout.mixed(networks, np.array(mix))
    assert adapters.shape_of(merged) == (1, 2 * adapters.RANK)
    (expected,), (other,) = (
        recogniser.posteriors(networks[0], states, np.array([m])) for m in (mix, mix[::-1])
    )
    (actual,) = recogniser.posteriors(merged, states, np.ones((1, 1)))
    assert actual == pytest.approx(expected, abs=1e-5) and actual != pytest.approx(other, abs=1e-5)


def test_the_hospitals_tables_say_when_phrases_helped_both_sides(study, patients, copy):
    keys = KEYS | {"personalise": "site", "site_phrases": True, "methods": "alone"}
    found = study(patients, copy, resume=True, **keys)
    page = (copy / "report.html").read_text()
    assert page.count("Alone and joined used a phrase list") == len(SITES)
    with (copy / "tables/joining-1.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["method"], row["phrase_list"]) for row in csv.DictReader(file)]
    assert rows[:3] == [("pretrained", "False"), ("alone+site", "True"), ("fcpfl+site", "True")]
    assert list(found.results["joining"]["sites"]) == list(SITES)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"personalise": "ward"}, "The choices are none, site, patient"),
        ({"site_phrases": True}, "so set personalise"),
        ({"personalise": "site", "site_phrases": True}, 'set decoder to "beam"'),
        ({"personalise": "site", "method": "centralised"}, "no effect on centralised"),
        ({"sweep": "personalise=none,site"}, "cannot be swept"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_setting_without_effect_is_refused(study, keys, words):
    with pytest.raises(InputError, match=words):
        study(**keys)
