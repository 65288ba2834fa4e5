"""`alone`: the pre-trained model and one site's own speech, nothing else."""

from baselines import METHODS
from fcpfl_app.protocol.recognition import ClusterSumsRequest, TrainRequest
from fcpfl_app.recognition import training
from fcpfl_app.speech.batches import by_length
from tests.builders import rows_of, write_manifest
from tests.checks import distance, kept_at


def test_neither_the_coordinator_nor_another_site_changes_it(
    study, federation, corpus, tmp_path, monkeypatch
):
    train, steps = training.train, []

    def counting(recogniser, start, examples, recipe, *rest):
        batches = by_length([example.seconds for example in examples], recipe.batch_seconds)
        steps.append(recipe.epochs * len(batches))
        return train(recogniser, start, examples, recipe, *rest)

    monkeypatch.setattr(training, "train", counting)
    together = study(method="alone", rounds=1)
    assert len(steps) == 3, "one training for each site, and no warm-up"
    assert min(steps) >= METHODS["alone"].fewest_steps
    assert {task.body.recipe.epochs for task in together.grid.tasks(TrainRequest)} == {1 + 2}

    own = write_manifest(tmp_path / "m.csv", [r for r in rows_of(corpus) if r["site"] == "south"])
    grid = federation(names=["south"], manifest=own)
    single = study("", grid=grid, method="alone", rounds=1, min_sites=1)
    assert distance(together.models()[1:2], kept_at("south", single)) == 0
    assert distance(together.models()[:1], kept_at("south", single)) > 0
    assert single.results["kept_at_sites"] == "alone"
    assert not grid.tasks(ClusterSumsRequest)
    assert not any(reply.content.array_records for reply in grid.received)
