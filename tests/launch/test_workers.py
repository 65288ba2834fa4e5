"""How a simulation divides cores and cards, held to Flower's own count of its workers."""

import socket

import pytest
import ray
from flwr.simulation.ray_transport.ray_actor import pool_size_from_resources
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app import InputError, train
from fcpfl_app.launch import simulation
from fcpfl_app.launch.cluster import Cluster
from fcpfl_app.launch.workers import Computer, Workers
from fcpfl_app.speech.memory import Machine
from fcpfl_app.speech.stock import PARAKEET, STOCK


def started_by_flower(workers, computers, starts_ray):
    said = dict(item.split("=") for item in workers.federation_config(starts_ray).split())
    nodes = [
        {"Resources": {"CPU": int(said.get("init-args-num-cpus", own.cores)), "GPU": own.cards}}
        for own in computers
    ]
    each = {f"num_{kind}": float(said[f"client-resources-num-{kind}"]) for kind in ("cpus", "gpus")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray, "nodes", lambda: nodes)
        return pool_size_from_resources(each)


@pytest.mark.parametrize(
    ("cards", "fit", "sites", "count", "cores"),
    [(0, 1, 3, 1, 12), (1, 1, 3, 1, 12), (1, 7, 3, 3, 4), (2, 7, 5, 4, 3), (4, 1, 3, 3, 3)],
)
def test_sites_share_a_large_card(cards, fit, sites, count, cores):
    workers = Workers.on(computers := [Computer(12, cards, fit)], sites, False)
    assert (started_by_flower(workers, computers, True), workers.cores) == (count, cores)


@given(st.integers(8, 64), st.integers(1, 8), st.integers(1, 12), st.integers(1, 50))
def test_every_card_is_used_and_none_is_overfilled(cores, cards, fit, sites):
    workers = Workers.on(computers := [Computer(cores, cards, fit)], sites, False)
    count = started_by_flower(workers, computers, True)
    assert workers.per_card <= fit
    assert count <= sites
    assert -(-count // workers.per_card) == min(cards, sites)


@pytest.mark.parametrize(("small", "count"), [(False, 3), (True, 12)])
def test_every_computer_of_a_cluster_gets_work(small, count):
    workers = Workers.on(computers := [Computer(4, fit=9)] * 3, 50, small)
    assert started_by_flower(workers, computers, False) == count
    assert "init-args" not in workers.federation_config(False)  # Ray refuses them on joining


@given(st.lists(st.builds(Computer, st.integers(1, 64), fit=st.integers(1, 9)), min_size=2))
def test_no_computer_gets_more_workers_than_its_memory_holds(computers):
    workers = Workers.on(computers, 50, False)
    assert started_by_flower(workers, computers, False) == workers.count > 0
    assert all(own.cores // workers.cores <= own.fit for own in computers)


@pytest.mark.parametrize(("host", "card", "fit"), [(115, 85, 8), (115, 12, 1), (14, 85, 2)])
def test_both_memories_limit_the_workers_on_a_card(host, card, fit):
    machine = Machine(host * 1e9, (int(card * 1e9),))
    assert machine.workers_that_fit(STOCK[PARAKEET].weight_bytes, "lora") == fit


def test_only_a_named_cluster_is_joined_and_its_workers_get_the_switches(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    monkeypatch.setenv("A_SECRET", "hush")
    own = simulation.environment(tmp_path)
    assert "RAY_ADDRESS" not in own
    joining = Cluster("127.0.0.1:2").joining(own)
    handed = joining["RAY_JOB_CONFIG_JSON_ENV_VAR"]
    assert joining["RAY_ADDRESS"] == "127.0.0.1:2"
    assert '"FLWR_TELEMETRY_ENABLED": "0"' in handed
    assert '"HF_HUB_OFFLINE": "1"' in handed
    assert "hush" not in handed


def test_a_wrong_cluster_is_refused_before_anything_is_written(corpus, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        wrong = {
            f"127.0.0.1:{silent.getsockname()[1]}": "No Ray cluster answers",
            **dict.fromkeys(("auto", "ray://127.0.0.1:1", "127.0.0.1:70000"), "HOST:PORT"),
        }
        for address, message in wrong.items():
            with pytest.raises(InputError, match=message):
                train(corpus, out=tmp_path / "run", ray_cluster=address)
    with pytest.raises(InputError, match="Keep one"):
        train(corpus, out=tmp_path / "run", ray_cluster="127.0.0.1:1", superlink="federation")
    assert not (tmp_path / "run").exists()
