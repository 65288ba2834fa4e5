"""Real processes, killed in the middle of a round. `make test-faults` runs these."""

import pytest

from fcpfl_app.coordinator.progress import read_status
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.running import fcpfl
from tests.conftest import Finished
from tests.deploy.rig import wait
from tests.launch.test_simulation import start

pytestmark = pytest.mark.faults


def until_round_2(rig, corpus, quick, out):
    process = start(corpus, out, quick | {"method": "weighted"}, "--superlink", rig.folder)
    wait(lambda: "round 2 of 2: sites are" in read_status(out).activity or process.poll(), 600)
    return process


def test_a_hospital_killed_mid_round_is_left_out_if_the_quorum_allows(rig, corpus, quick, tmp_path):
    keys = quick | {"quorum": 1, "rejoin-timeout": 5, "local-epochs": 30}
    process = until_round_2(rig, corpus, keys, tmp_path / "run")
    rig.kill("south")
    _, progress = process.communicate(timeout=600)
    assert process.returncode == 0, progress
    results = Finished(tmp_path / "run", None).results
    assert "round 2 of 2: sites are training" in results["incidents"][0]["during"]
    assert {incident["site"] for incident in results["incidents"]} == {"south"}
    assert list(results["methods"]["weighted"]["sites"]) == ["north"]
    assert len(results["methods"]["weighted"]["history"]) == 3


def test_a_killed_coordinator_resumes_to_the_unbroken_result(rig, corpus, quick, study, tmp_path):
    out = tmp_path / "run"
    quick = quick | {"local-epochs": 30}  # so that the round lasts until the kill
    process = until_round_2(rig, corpus, quick, out)
    rig.kill("link")
    _, progress = process.communicate(timeout=120)
    assert (process.returncode, "--resume" in progress) == (1, True)
    rig.start_coordinator()
    done = fcpfl("train", corpus, "--out", out, "--superlink", rig.folder, "--resume")
    assert done.returncode == 0, done.stderr
    assert "resuming after round 1" in done.stderr
    rows = [row for row in rows_of(corpus) if row["site"] != "west"]
    expected, run = (
        study(write_manifest(tmp_path / "m.csv", rows), base=quick, method="weighted"),
        Finished(out, None),
    )
    assert distance(run.models(), expected.models()) == pytest.approx(0, abs=1e-3)
    assert (run.results["incidents"], list(run.results["protocol"]["sites"])) == (
        [],
        ["north", "south"],
    )
