"""A Ray head and a worker in network namespaces with no way out. `make test-faults` runs these."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from fcpfl_app.launch.environment import SWITCHES
from tests.checks import distance
from tests.cli.running import FCPFL, flags
from tests.conftest import Finished
from tests.deploy.network import COORDINATOR, Network
from tests.deploy.rig import wait

pytestmark = [pytest.mark.faults, pytest.mark.xdist_group("network")]
HEAD, WORKER = f"{Network.host}:6379", "worker"


class Machines(Network):
    def start_ray(self, name, number, *options):
        home = self.root / f"{name}-home"
        home.mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        own = SWITCHES | {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        command = [Path(FCPFL).with_name("ray"), "start", "--block", "--disable-usage-stats"]
        command += [f"--node-ip-address=10.77.0.{number}", "--object-store-memory=200000000"]
        # The worker cannot see this folder, as if it were on the head's own disk.
        hide = ["sh", "-c", f'mount -t tmpfs none {self.root / "unshared"} && exec "$@"', "hide"]
        (log := self.root / f"{name}.log").unlink(missing_ok=True)
        self.spawn(name, [*hide * (name == WORKER), *command, *options], own)
        wait(lambda: "Ray runtime started" in log.read_text())

    def start_worker(self):
        self.start_ray(WORKER, 2, f"--address={HEAD}", "--num-cpus=1")

    def kill_all_on(self, name):
        listed = subprocess.check_output(["ip", "netns", "pids", self._space(name)], text=True)
        for process in map(int, listed.split()):
            os.kill(process, signal.SIGKILL)

    def simulate(self, command, manifest, out, keys, *options):
        words = [FCPFL, command, manifest, "--out", out, "--ray-cluster", HEAD, *flags(keys)]
        return subprocess.Popen(
            [*self.on(COORDINATOR), *map(str, [*words, *options])],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    found = Machines(tmp_path_factory.mktemp("cluster"), [WORKER])
    (found.root / "unshared").mkdir()
    try:
        found.build()
        # The head has no core to offer, so whatever a site does is done on the worker.
        found.start_ray("head", 1, "--head", "--num-cpus=0", "--include-dashboard=false")
        found.start_worker()
        yield found
    finally:
        for name in (COORDINATOR, WORKER):
            found.kill_all_on(name)
        found.close()


def test_a_lost_worker_is_named_and_the_run_resumes_to_the_same_model(
    cluster, corpus, quick, study, tmp_path
):
    keys = quick | {"rounds": 9}
    run = cluster.simulate("train", corpus, tmp_path, keys)
    wait(lambda: run.poll() or any(tmp_path.glob("checkpoints/fcpfl/*/round-[1-8]")), 600)
    cluster.kill_all_on(WORKER)
    said = run.communicate(timeout=300)[1]
    assert run.returncode == 1, said
    assert "lost its machine" in said
    assert "--resume" in said
    assert "Traceback" not in said

    cluster.start_worker()
    run = cluster.simulate("train", corpus, tmp_path, keys, "--resume")
    said = run.communicate(timeout=600)[1]
    assert run.returncode == 0, said
    assert "resuming after round" in said
    found = Finished(tmp_path, None).models()
    assert distance(found, study(rounds=9).models()) == pytest.approx(0, abs=1e-3)


def test_a_sweep_runs_there_too(cluster, corpus, quick, tmp_path):
    options = "--over", "lora-rank=2,4", "--methods", "weighted"
    keys = {key: value for key, value in quick.items() if key != "lora-rank"}
    run = cluster.simulate("sweep", corpus, tmp_path, keys, *options)
    said = run.communicate(timeout=600)[1]
    assert run.returncode == 0, said
    assert Finished(tmp_path, None).results["sweep"]


def test_a_screening_study_gives_the_scores_of_one_machine(cluster, voices, screen, tmp_path):
    keys = {"feature-sets": "egemaps", "models": "xgboost-histogram", "trials": 0, "test-seeds": 1}
    keys |= {"folds": 2, "leave-one-site-out": False}
    run = cluster.simulate("screen", voices, tmp_path, keys)
    said = run.communicate(timeout=600)[1]
    assert run.returncode == 0, said
    ours, theirs = (folder / "tables/macro-f1.csv" for folder in (tmp_path, screen(**keys).folder))
    assert ours.read_text() == theirs.read_text()


def test_a_folder_that_a_worker_cannot_see_is_named(cluster, corpus, quick):
    out = cluster.root / "unshared/run"
    run = cluster.simulate("train", corpus, out, quick)
    said = run.communicate(timeout=300)[1]
    assert run.returncode == 2
    assert f"(10.77.0.2) cannot see {out}." in said
