import numpy as np
import pytest
from flwr.app import ArrayRecord
from flwr.serverapp.strategy import Strategy
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.privacy import aggregation
from fcpfl_app.protocol import messages
from fcpfl_app.protocol.messages import Train, Update
from tests.checks import distance
from tests.grid import LocalGrid


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=6))
def test_equation_6(weights):
    values = np.random.default_rng(0).normal(size=(len(weights), 3, 2)).astype("f")
    average = aggregation.Average({"w": np.ones((3, 2), "f")})
    for value, weight in zip(values, weights, strict=True):
        average.add({"w": value}, weight)
    assert average.result()["w"] == pytest.approx(
        np.average(values, axis=0, weights=weights), abs=1e-6
    )


def test_each_model_is_its_updates_mean_by_summed_membership(plain):
    replies = [messages.unpack(reply.content) for reply in plain.grid.received]
    last = {p.body.site: p.models for p in replies if isinstance(p.body, Update)}
    weights = plain.results["methods"]["fcpfl"]["clustering"]["site_weights"]
    for cluster, model in enumerate(plain.models()):
        sites = [site for site in last if cluster in last[site]]
        shares = [weights[site][cluster] for site in sites]
        assert len(set(shares)) > 1
        for name, value in model.items():
            expected = np.average([last[s][cluster][name] for s in sites], axis=0, weights=shares)
            assert value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("fraction", "size"), [(0.1, 1), (0.7, 2)])
def test_a_fraction_of_sites_trains_each_round(study, fraction, size):
    run = study(method="weighted", site_fraction=fraction, rounds=5)
    sites = [task.body.site for task in run.grid.tasks(Train)]
    rounds = [frozenset(sites[at : at + size]) for at in range(0, len(sites), size)]
    assert [len(chosen) for chosen in rounds] == [size] * 5
    assert len(set(rounds)) > 1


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
    (task,) = run.grid.tasks(Train)
    idle = set(range(8)) - set(task.models)
    assert idle
    for cluster, model in enumerate(run.models()):
        assert (distance([model], run.models("finetuned")) == 0) == (cluster in idle)
        said = any(f"cluster {cluster + 1}, which keeps" in line for line in run.lines)
        assert said == (cluster in idle)
    assert run.results["methods"]["fcpfl"]["clustering"]["unused"] > 0


def test_whole_models_travel_one_cluster_at_a_time(study, plain):
    assert max(len(task.models) for task in study(tuning="full").grid.sent) == 1
    assert max(len(task.models) for task in plain.grid.sent) == 3


def test_the_paper_preset_runs(study, tiny):
    run = study(preset="paper", backbone=str(tiny), rounds=1, local_epochs=2, warmup_epochs=1)
    assert len(run.models()) == 5
    assert any("pos_conv_embed" in name for name in run.models()[0])


def test_flowers_own_loop_drives_the_strategy_to_the_same_models(study, plain, monkeypatch):
    def through_flower(strategy, number):
        if number == 1:
            result = Strategy.start(strategy, strategy.sites.grid, ArrayRecord(), num_rounds=2)
            history = plain.results["methods"]["fcpfl"]["history"]
            assert result.evaluate_metrics_clientapp[2]["wer"] == history[2]["dev_wer"]

    monkeypatch.setattr(FcpflStrategy, "train_round", through_flower)
    assert distance(study().models(), plain.models()) == 0
