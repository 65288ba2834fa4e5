"""The strategy as a Flower user has it, in a ServerApp of their own."""

import pytest
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict

from examples.flower.own_study import client_app, server_app
from fcpfl_app import InputError, load
from fcpfl_app.client_app import app
from fcpfl_app.flower import FcpflStrategy, prepare
from fcpfl_app.protocol.recognition import TrainRequest
from tests.builders import rows_of
from tests.checks import distance
from tests.conftest import Finished
from tests.grid import LocalGrid


def context_of(**run_config):
    return Context(1, 1, {}, RecordDict(), {key: str(value) for key, value in run_config.items()})


@pytest.fixture(scope="module")
def prepared(corpus, quick, tmp_path_factory):
    grid, out = LocalGrid.simulating(corpus), tmp_path_factory.mktemp("own")
    keys = {key: value for key, value in quick.items() if key != "rounds"}
    return grid, prepare(grid, context_of(manifest=corpus), out=out, **keys)


def test_the_example_exports_a_model_that_transcribes(corpus, tiny, tmp_path):
    config = {"manifest": corpus, "out": tmp_path, "backbone": tiny, "num-rounds": 1}
    server_app.app(LocalGrid.simulating(corpus), context_of(**config))
    assert client_app.app is app
    transcript = load(tmp_path / "model").transcribe(rows_of(corpus)[0]["audio"])
    assert (bool(transcript.text), len(transcript.memberships)) == (True, 2)


def test_two_starts_of_a_subclass_give_the_commands_model_and_scores(prepared, plain, tmp_path):
    class Listing(FcpflStrategy):
        def configure_train(self, *arguments):
            return list(super().configure_train(*arguments))

        def aggregate_train(self, server_round, replies):
            return super().aggregate_train(server_round, list(replies))

    (grid, study), reported = prepared, plain.results["methods"]["fcpfl"]
    strategy = Listing(study)
    first = strategy.start(grid, study.initial_arrays, 1)
    second = strategy.start(grid, first.arrays, 1, evaluate_config=ConfigRecord({"split": "test"}))
    assert first.evaluate_metrics_clientapp[1]["wer"] == reported["history"][1]["dev_wer"]
    assert second.evaluate_metrics_clientapp[1]["wer"] == reported["wer"]
    study.export(second.arrays, tmp_path / "model")
    assert distance(Finished(tmp_path, None).models(), plain.models()) == 0
    with pytest.raises(InputError, match="already exists"):
        study.export(first.arrays, tmp_path / "model")


def test_the_callers_arrays_and_config_are_what_the_sites_train_with(prepared):
    grid, study = prepared
    zeros = ArrayRecord({key: type(a)(0 * a.numpy()) for key, a in study.initial_arrays.items()})
    FcpflStrategy(study).start(grid, zeros, 1, train_config=ConfigRecord({"learning-rate": 0.5}))
    sent = grid.tasks(TrainRequest)[-1]
    assert (sent.body.recipe.learning_rate, sent.body.round) == (0.5, 1)
    assert {array.any() for part in sent.parts.values() for array in part.values()} == {False}


def test_mistakes_are_named(prepared, corpus, tmp_path):
    (grid, study), context = prepared, context_of(manifest=corpus)
    with pytest.raises(InputError, match="not those of a model with the parts cluster-0"):
        FcpflStrategy(study).start(grid, ArrayRecord())
    with pytest.raises(InputError, match="Did you mean 'learning-rate'"):
        config = ConfigRecord({"learning_rate": 1.0})
        FcpflStrategy(study).start(grid, study.initial_arrays, train_config=config)
    with pytest.raises(InputError, match="not this study's"):
        cut = {key: type(a)(a.numpy()[:1]) for key, a in study.initial_arrays.items()}
        study.export(ArrayRecord(cut), tmp_path / "model")
    with pytest.raises(InputError, match="local averages no sites' updates"):
        prepare(grid, context, out=tmp_path, method="local")
    with pytest.raises(InputError, match="does not take personalise"):
        prepare(grid, context, out=tmp_path, personalise="site")
    with pytest.raises(InputError, match="does not take rounds"):
        prepare(grid, context, out=tmp_path, rounds=3)
