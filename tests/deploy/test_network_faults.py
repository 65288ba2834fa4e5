"""A coordinator and three hospitals on a network that fails. `make test-faults` runs these."""

import os
import re
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from fcpfl_app.base.files import write_atomically
from tests.checks import distance
from tests.conftest import Finished
from tests.deploy.network import SITES, Network
from tests.deploy.rig import command, wait

pytestmark = [pytest.mark.faults, pytest.mark.xdist_group("network")]
MEDDLER_PORT = 9444


@pytest.fixture(scope="module")
def keys(quick):
    """With rounds that last long enough to be disturbed."""
    return quick | {"method": "weighted", "warmup-epochs": 0, "local-epochs": 30, "min-sites": 3}


@pytest.fixture(scope="module")
def network(corpus, tiny, tmp_path_factory):
    tools = ("ip", "tc", "nginx", "vde_switch", "wirefilter")
    if os.geteuid() or not all(map(shutil.which, tools)):
        pytest.skip("needs root, iproute2, nginx, vde-switch and vde-wirefilter")
    found = Network(tmp_path_factory.mktemp("network"))
    try:
        found.build()
        found.start_coordinator()
        places = [found.folder, found.host, MEDDLER_PORT, found.link_port, found.root / "orders"]
        found.spawn("meddler", [sys.executable, Path(__file__).with_name("meddler.py"), *places])
        for site in SITES:
            found.hospital(site, {"speech": corpus}, tiny)
        policy = found.root / "west/site.toml"
        policy.write_text(policy.read_text().replace(f":{found.port}", f":{MEDDLER_PORT}"))
        for site in SITES:
            found.start_node(site)
        yield found
    finally:
        found.close()


@pytest.fixture(scope="module")
def undisturbed(network, keys):
    process = network.train(network.root / "undisturbed", keys)
    _, said = process.communicate(timeout=600)
    assert process.returncode == 0, said
    return Finished(network.root / "undisturbed", None)


class Study:
    def __init__(self, network, keys, undisturbed, out):
        self.network, self._keys, self._undisturbed, self.out = network, keys, undisturbed, out
        self.process = None

    def start(self, *options, **keys):
        self.process = self.network.train(self.out, self._keys | keys, *options)

    def start_until_training(self, site, **keys):
        before = self.network.log(site).count("Working on Train")
        self.start(**keys)
        wait(lambda: self.network.log(site).count("Working on Train") > before)

    def end(self, status):
        _, said = self.process.communicate(timeout=600)
        assert self.process.returncode == status, said
        return said

    def ends_undisturbed(self):
        said, run = self.end(0), Finished(self.out, None)
        assert distance(run.models(), self._undisturbed.models()) == 0
        ours, theirs = (r.results["methods"]["weighted"]["sites"] for r in (run, self._undisturbed))
        assert (ours, run.results["incidents"]) == (theirs, [])
        assert list(ours) == list(SITES)
        return said


@pytest.fixture
def run(network, keys, undisturbed, tmp_path):
    for site in SITES:
        if site not in network.processes:
            network.start_node(site)
    wait(lambda: all(map(network.connected, SITES)))
    study = Study(network, keys, undisturbed, tmp_path / "run")
    yield study
    if study.process and study.process.poll() is None:
        study.process.send_signal(signal.SIGINT)
        study.process.communicate(timeout=60)


@contextmanager
def ordered(network, order):
    (network.root / "orders").write_text(order)
    try:
        yield
    finally:
        (network.root / "orders").unlink(missing_ok=True)


def test_a_line_that_drops_for_five_seconds(network, run):
    run.start_until_training("north")
    with network.cut("north"):
        time.sleep(5)
    run.ends_undisturbed()


def test_a_line_that_drops_for_five_minutes(network, run):
    run.start_until_training("north")
    trainings = network.log("north").count("Working on Train")
    with network.cut("north"):
        back = time.monotonic() + 300
        wait(lambda: not network.connected("north"), 20)
        while time.monotonic() < back:
            assert (network.connected("north"), network.connected("south")) == (False, True)
            time.sleep(5)
    wait(lambda: network.connected("north"), 30)
    said = run.ends_undisturbed()
    assert "north has lost its connection" in said
    assert network.log("north").count("Working on Train") == trainings + 1  # round 2 only


def test_a_gateway_that_restarts(network, run):
    run.start_until_training("north")
    network.kill("gateway")
    wait(lambda: not network.connected("north"), 20)
    network.start_coordinator()
    run.ends_undisturbed()


def test_a_proxy_that_answers_502(network, run):
    run.start_until_training("west")
    with ordered(network, "502"):
        wait(lambda: not network.connected("west"), 20)
        assert (
            "502" in network.run("west", "deploy", "health", "node", network.root / "west").stderr
        )
        time.sleep(10)
    run.ends_undisturbed()


@pytest.mark.parametrize("what", ["message", "reply"])
def test_what_is_lost_is_sent_again(network, run, what):
    trainings = network.log("west").count("Working on Train")
    with ordered(network, f"lose a {what}"):
        run.start()
        assert "A message to or from west was lost" in run.ends_undisturbed()
    assert network.log("west").count("Working on Train") == trainings + 2  # none was done twice


def test_a_reply_that_is_cut_off_halfway(network, run):
    with ordered(network, "cut a reply"):
        run.start()
        run.ends_undisturbed()
        assert not (network.root / "orders").exists()  # so the meddler did cut one


def test_a_node_that_is_killed_and_started_again(network, run):
    run.start_until_training("south")
    network.kill("south")
    assert not network.connected("south")
    network.start_node("south")
    run.ends_undisturbed()


def test_ctrl_c_and_resume_while_a_node_is_training(network, run):
    run.start_until_training("north")
    _, worker = network.tree("north")
    worker.suspend()  # so its training would never end
    run.process.send_signal(signal.SIGINT)
    run.process.communicate(timeout=60)
    wait(lambda: not worker.is_running(), 30)
    assert "Dropped the request Train, since its run has been stopped" in network.log("north")
    run.start("--resume")
    run.ends_undisturbed()


@pytest.mark.parametrize(("offset", "way"), [("+60", "ahead of"), ("-60", "behind")])
def test_a_clock_that_is_a_minute_off(network, run, tmp_path, offset, way):
    (clock := tmp_path / "clock").write_text(offset)
    network.stop_node("south")
    wrong = Path(__file__).with_name("wrong_clock")
    network.start_node("south", {"PYTHONPATH": str(wrong), "CLOCK_ERROR_FILE": str(clock)})
    wait(lambda: re.search(f"clock is (59|6[0-2]) seconds {way}", network.log("south")), 60)
    checked = network.run("south", "deploy", "check", network.root / "south")
    assert re.search(f"(?m)^failed +clock .*{way}", checked.stdout), checked
    run.start()
    if way == "ahead of":  # the SuperLink accepts a slow clock, and not a fast one
        assert not network.connected("south")
        write_atomically(clock, "0")
    run.ends_undisturbed()
    network.stop_node("south")


def test_a_hospital_that_stays_away_is_named_in_the_report(network, run):
    run.start_until_training("south", **{"rejoin-timeout": 5})
    network.stop_node("south")
    run.end(0)
    assert {i["site"] for i in Finished(run.out, None).results["incidents"]} == {"south"}
    assert "No answer came from" in (run.out / "report.html").read_text()


def test_the_run_stops_when_one_of_two_hospitals_leaves(network, run):
    network.stop_node("west")
    run.start_until_training("south", **{"rejoin-timeout": 5, "min-sites": 2})
    network.stop_node("south")
    said = run.end(1)
    assert "No answer came from 'south'" in said
    assert "That leaves 1 of a quorum of 2" in said


def test_masked_sums_survive_a_lost_reply(network, run, undisturbed):
    own = [command("deploy", "pin", network.root / site).split("'")[1] for site in SITES]
    try:
        for site in SITES:
            command("deploy", "pin", network.root / site, *own)
        with ordered(network, "lose a reply"):
            run.start()
            assert "A message to or from west was lost" in run.end(0)
    finally:
        for site in SITES:
            (network.root / site / "peers.json").unlink()
    masked = Finished(run.out, None)
    assert (masked.results["privacy"]["secure_aggregation"], masked.results["incidents"]) == (
        True,
        [],
    )
    wers = [r.results["methods"]["weighted"]["wer"] for r in (masked, undisturbed)]
    assert wers[0] == pytest.approx(wers[1], abs=0.05)


def test_a_slow_line(network, run):
    """Last, since the lines stay slow."""
    for site in SITES:
        network.slow_down(site, megabits=10, round_trip_ms=100)
    run.start()
    run.ends_undisturbed()
