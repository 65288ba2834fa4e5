import numpy as np
import pytest
from flwr.serverapp.strategy import Strategy
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.parts import Part
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.privacy import aggregation
from fcpfl_app.privacy.release import weighted
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.recognition import TrainReply, TrainRequest
from tests.checks import distance
from tests.grid import LocalGrid


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=6))
def test_equation_6(weights):
    values = np.random.default_rng(0).normal(size=(len(weights), 3, 2)).astype("f")
    average = aggregation.Average({"w": np.ones((3, 2), "f")})
    for value, weight in zip(values, weights, strict=True):
        average.add(weighted({"w": value}, weight))
    assert average.result()["w"] == pytest.approx(
        np.average(values, axis=0, weights=weights), abs=1e-6
    )


def test_each_model_is_its_updates_mean_by_summed_membership(plain):
    replies = [wire.unpack(reply.content) for reply in plain.grid.received]
    last = {p.body.site: p.parts for p in replies if isinstance(p.body, TrainReply)}
    weights = plain.results["methods"]["fcpfl"]["clustering"]["site_weights"]
    for cluster, model in enumerate(plain.models()):
        part = Part("cluster", cluster)
        sites = [site for site in last if part in last[site]]
        shares = [weights[site][cluster] for site in sites]
        assert len(set(shares)) > 1
        for name, value in model.items():
            expected = np.average([last[s][part][name] for s in sites], axis=0, weights=shares)
            assert value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("fraction", "size"), [(0.1, 1), (0.7, 2)])
def test_a_fraction_of_sites_trains_each_round(study, fraction, size):
    run = study(method="weighted", site_fraction=fraction, rounds=5)
    sites = [task.body.site for task in run.grid.tasks(TrainRequest)]
    rounds = [frozenset(sites[at : at + size]) for at in range(0, len(sites), size)]
    assert [len(chosen) for chosen in rounds] == [size] * 5
    assert len(set(rounds)) > 1


@pytest.mark.slow
def test_node_ids_node_count_and_arrival_order_change_nothing(study, corpus, plain):
    for nodes in (1, 5):
        other = study(grid=LocalGrid.simulating(corpus, nodes, seed=nodes))
        assert distance(other.models(), plain.models()) == 0
        assert (
            other.results["methods"]["fcpfl"]["ci95"] == plain.results["methods"]["fcpfl"]["ci95"]
        )
    assert distance(study(seed=1).models(), plain.models()) > 0


def test_a_cluster_that_no_site_can_train_keeps_its_model(study):
    run = study(
        clusters=8, site_fraction=0.1, rounds=1, membership_threshold=0.8, methods="fcpfl,finetuned"
    )
    (task,) = run.grid.tasks(TrainRequest)
    idle = set(range(8)) - {part.number for part in task.parts}
    assert idle
    for cluster, model in enumerate(run.models()):
        assert (distance([model], run.models("finetuned")) == 0) == (cluster in idle)
        said = any(f"cluster {cluster + 1}, which keeps" in line for line in run.lines)
        assert said == (cluster in idle)
    assert run.results["methods"]["fcpfl"]["clustering"]["unused"] > 0


def test_whole_models_travel_one_cluster_at_a_time(study, plain):
    assert max(len(task.parts) for task in study(tuning="full").grid.sent) == 1
    assert max(len(task.parts) for task in plain.grid.sent) == 3


def test_the_paper_preset_runs(study, tiny):
    run = study(preset="paper", backbone=str(tiny), rounds=1, local_epochs=2, warmup_epochs=1)
    assert len(run.models()) == 5
    assert any("pos_conv_embed" in name for name in run.models()[0])


def test_the_product_trains_through_flowers_own_loop(study, monkeypatch):
    start, calls = Strategy.start, []

    def watched(strategy, *arguments):
        calls.append((type(strategy), start(strategy, *arguments)))
        return calls[-1][1]

    monkeypatch.setattr(Strategy, "start", watched)
    run = study()
    ((kind, result),) = calls
    assert kind is FcpflStrategy
    for entry in run.results["methods"]["fcpfl"]["history"][1:]:
        assert result.train_metrics_clientapp[entry["round"]]["loss"] == entry["loss"]
        assert result.evaluate_metrics_clientapp[entry["round"]]["wer"] == entry["dev_wer"]
    for cluster, model in enumerate(run.models()):
        assert (
            result.arrays[f"cluster-{cluster}/lm_head.bias"].numpy() == model["lm_head.bias"]
        ).all()
