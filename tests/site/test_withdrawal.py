"""fcpfl withdraw, after a run that gave each patient a part and the site its phrases."""

import json

import pytest

from fcpfl_app import load
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.protocol.recognition import TrainRequest
from fcpfl_app.site import audit, consent, withdrawal
from fcpfl_app.site.policy import read_policy
from fcpfl_app.site.recognition import training
from tests.builders import rows_of, write_manifest
from tests.coordinator.test_personalise import KEYS, patients  # noqa: F401
from tests.deploy.rig import command

GONE, STAYS = "secretlow", "secrethigh"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """A withdrawal empties it."""
    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path / "cache"))


def withdraw(folder, speaker):
    return withdrawal.withdraw(read_policy(folder / "site.toml"), speaker, print)


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_all_that_was_made_from_them_alone_is_deleted(alone, patients, tmp_path, monkeypatch):  # noqa: F811
    keys = KEYS | {"method": "fcpfl", "site_phrases": True, "own": patients, "fewest": 1}
    run, manifest = alone(**keys), patients.read_bytes()
    (copy,) = (tmp_path / "records/runs").iterdir()
    parts = json.loads((copy / "own-model/patients.json").read_text())["patients"]
    theirs, others = (f"patient-{parts[name]}*" for name in (GONE, STAYS))
    kept = {path: path.read_bytes() for path in (copy / "own-model").glob(others)}
    assert len(list(copy.rglob(theirs))) == 2
    assert GONE.encode() in everything_in(copy / "transcripts")
    assert list((tmp_path / "cache/arrays").glob("*/*"))
    (copy / "transcripts/.fcpfl.csv.0123abcd.part").write_text(GONE)  # as a killed worker leaves

    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path / "another"))  # as under another account
    said = command("withdraw", tmp_path, GONE)
    assert f"learned from them. Tell the coordinator:\n  '{copy.name}'" in said
    assert GONE.encode() not in everything_in(tmp_path / "records")
    assert not list(copy.rglob(theirs))
    assert kept and kept == {path: path.read_bytes() for path in kept}
    assert STAYS.encode() in everything_in(copy / "transcripts")
    assert not (tmp_path / "cache/arrays").exists()
    card = json.loads((copy / "own-model/model.json").read_text())
    rows = rows_of(patients)
    assert {phrase.upper() for phrase in card["decoder"]["vocabulary"]} == {
        row["text"] for row in rows if (row["speaker"], row["split"]) == (STAYS, "train")
    }
    assert load(copy / "own-model", patient=STAYS).transcribe(rows[-1]["audio"])
    assert patients.read_bytes() == manifest

    log = json.loads(command("audit", tmp_path, "--json"))
    assert (len(log["withdrawals"]), len(log["runs"]), log["broken"]) == (1, 1, [])
    with pytest.raises(RunError, match="withdrawn consent, so start a new run"):
        alone(out=run.folder, resume=True, **keys)
    new = alone(own=patients, fewest=1, method="pretrained", split_by="utterance")
    splits = new.results["protocol"]["sites"]["north"]["splits"]
    assert [splits[name]["utterances"] for name in ("train", "test")] == [10, 3]


def test_an_update_that_was_trained_during_a_withdrawal_does_not_leave(
    alone, corpus, tmp_path, monkeypatch
):
    train, records = training.train, tmp_path / "records"

    def withdrawn_meanwhile(request, data, *rest):
        person = consent.digest(data.splits["train"][0].row.speaker)
        consent.Withdrawn(people=[person], runs=[request.run]).save(records)
        return train(request, data, *rest)

    monkeypatch.setattr(training, "train", withdrawn_meanwhile)
    with pytest.raises(RunError, match="withdrawn consent"):
        alone(warmup_epochs=0)
    assert alone.grid.tasks(TrainRequest)
    assert not any(entry.models for entry in audit.entries_in(records))


def test_someone_who_was_only_tested_taught_no_model(alone, corpus, tmp_path):
    alone(warmup_epochs=0)
    tested = next(r for r in rows_of(corpus) if (r["site"], r["split"]) == ("north", "test"))
    outcome = withdraw(tmp_path, tested["speaker"])
    assert (outcome.learned, len(outcome.closed), outcome.table_rows > 0) == ([], 1, True)
    assert withdraw(tmp_path, tested["speaker"]).table_rows == 0


@pytest.mark.parametrize("lost", ["spelling", "manifest", "audit.jsonl", "ledger"])
def test_their_traces_are_found_after_the_hospital_has_tidied_up(alone, patients, tmp_path, lost):  # noqa: F811
    rows = rows_of(patients)
    own = write_manifest(tmp_path / "own.csv", rows)
    alone(own=own, fewest=1, split_by="utterance", warmup_epochs=0)
    speaker = GONE.upper() if lost == "spelling" else GONE
    write_manifest(own, [r | {"speaker": r["speaker"].replace(GONE, speaker)} for r in rows])
    if lost != "spelling":
        (own if lost == "manifest" else tmp_path / "records" / lost).rename(tmp_path / "archive")
    outcome = withdraw(tmp_path, speaker)
    found = len(outcome.learned), len(outcome.may_have_learned)
    assert (found, outcome.table_rows > 0) == ((0, 1) if lost == "ledger" else (1, 0), True)
    assert GONE.encode() not in everything_in(tmp_path / "records")


@pytest.fixture
def site(corpus, tmp_path):
    def write(*speakers, **cells):
        row = rows_of(corpus)[0] | {"site": "", **cells}
        return write_manifest(tmp_path / "m.csv", [row | {"speaker": name} for name in speakers])

    (tmp_path / "site.toml").write_text("site = 'north'\nmanifest = 'm.csv'")
    return write


def remaining(folder):
    rows = read_manifest(folder / "m.csv", "asr")
    return [row.speaker for row in consent.read_withdrawn(folder / "records").without(rows)]


def test_an_id_that_a_spreadsheet_respells_stays_withdrawn(site, tmp_path):
    site("007", "008")
    withdraw(tmp_path, "007")
    site("7", "8")
    assert remaining(tmp_path) == ["8"]


def test_a_similar_id_is_named_and_left_alone(site, tmp_path):
    site("P01", "P1", "P2")
    assert withdraw(tmp_path, "P01").similar_ids == ["P1"]
    assert remaining(tmp_path) == ["P1", "P2"]


def test_a_mistyped_id_changes_nothing(site, tmp_path):
    site("P01")
    with pytest.raises(InputError, match=r"nothing was changed\. The manifest has 'P01'"):
        withdraw(tmp_path, "p1")
    assert not (tmp_path / "records").exists()
