"""A coordinator that holds no recordings."""

import numpy as np
import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.recognition import ClusterSumsRequest, TrainReply, TrainRequest
from fcpfl_app.recognition.export import read_card
from tests.builders import rows_of, write_manifest
from tests.checks import distance, kept_at
from tests.grid import LocalGrid


@pytest.fixture(scope="module")
def serverless(corpus, tmp_path_factory):
    rows = [row for row in rows_of(corpus) if row["site"] != "server"]
    return write_manifest(tmp_path_factory.mktemp("serverless") / "m.csv", rows)


def hospitals(manifest, tiny, names=("north", "south", "west"), min_speakers=1, **options):
    shared = {"manifest": str(manifest), "min-speakers": min_speakers, "backbones": str(tiny)}
    return LocalGrid([{"site": name, **shared} for name in names], {}, **options)


@pytest.mark.slow
def test_the_sites_sums_give_the_router_of_their_pooled_speech(study, serverless, tmp_path):
    keys = {"rounds": 1, "features": "auto", "clusters": "auto", "max_clusters": 3}
    keys["cluster_search"] = "long"  # as the coordinator's own speech gets
    run = study(serverless, methods="fcpfl,cpfl,cpfl-embs,cpfl-chardiv", **keys)
    before = [isinstance(task.body, TrainRequest) for task in run.grid.sent].index(True)
    assert 3 * 15 < before <= 3 * 40  # each exchange is a message to each of three sites
    assert run.results["methods"]["fcpfl"]["wer"] < run.results["methods"]["pretrained"]["wer"]
    rows = rows_of(serverless)
    for row in rows:
        row["site"] = "server" if row["split"] == "train" else row["site"]
        row["split"] = "train" if row["split"] == "dev" else row["split"]
    pooled = study(write_manifest(tmp_path / "m.csv", rows), warmup_epochs=0, **keys)
    ours, theirs = (read_card(r.folder / "model").router for r in (run, pooled))
    assert (ours.features, ours.fuzzifier) == (theirs.features, theirs.fuzzifier)
    assert np.array(ours.centres) == pytest.approx(np.array(theirs.centres), abs=1e-3)


def test_the_warm_up_is_the_sites_weighted_mean_and_resumes(study, serverless, tmp_path):
    run = study(serverless, method="finetuned")
    replies = [wire.unpack(reply.content) for reply in run.grid.received]
    last = {
        p.body.site: p.parts[SHARED]["lm_head.bias"]
        for p in replies
        if isinstance(p.body, TrainReply)
    }
    expected = np.average([last[site] for site in sorted(last)], 0, [12, 6, 9])
    assert run.models()[0]["lm_head.bias"] == pytest.approx(expected, abs=1e-6)

    def stop(task, reply):
        if len(grid.tasks(TrainRequest)) > 3:
            raise KeyboardInterrupt
        return reply

    grid = LocalGrid.simulating(serverless, meddle=stop)
    with pytest.raises(KeyboardInterrupt):
        study(serverless, out=tmp_path, grid=grid, method="finetuned")
    resumed = study(serverless, out=tmp_path, resume=True, method="finetuned")
    assert (len(resumed.grid.tasks(TrainRequest)), distance(resumed.models(), run.models())) == (
        3,
        0,
    )


def test_local_training_owes_nothing_to_the_other_sites(study, serverless, tiny):
    together = study("", grid=hospitals(serverless, tiny), methods="fedavg,local", method="local")
    alone = study("", grid=hospitals(serverless, tiny, ["south"]), method="local", min_sites=1)
    assert distance(kept_at("south", together), kept_at("south", alone)) == 0
    assert [task.body.recipe.epochs for task in alone.grid.tasks(TrainRequest)] == [2 + 1, 1]


def test_the_fit_starts_again_without_a_site_that_drops_out(study, serverless, tiny):
    def drop(task, reply):
        lost = (
            isinstance(task.body, ClusterSumsRequest)
            and task.body.site == "west"
            and len(grid.tasks(ClusterSumsRequest)) > 9
        )
        return None if lost else reply

    grid, keys = hospitals(serverless, tiny, meddle=drop), {"rounds": 1, "warmup_epochs": 0}
    runs = [
        study("", grid=g, **keys) for g in (grid, hospitals(serverless, tiny, ["north", "south"]))
    ]
    assert read_card(runs[0].folder / "model").router == read_card(runs[1].folder / "model").router


def test_a_site_with_too_few_speakers_sends_no_sums(study, serverless, tiny):
    nodes = [
        {
            "site": site,
            "manifest": str(serverless),
            "min-speakers": min_speakers,
            "backbones": str(tiny),
        }
        for site, min_speakers in (("north", 1), ("south", 4))
    ]
    run = study("", grid=LocalGrid(nodes, {}), rounds=1)
    replies = [wire.unpack(reply.content) for reply in run.grid.received]
    sending = {
        p.body.site for p in replies for m in p.parts.values() for a in m.values() if a.any()
    }
    assert sending == {"north"}
    assert any(line.startswith("south: too few speakers stand") for line in run.lines)


def test_a_sweep_over_the_split_does_not_reuse_a_warm_up(study, serverless, tiny, tmp_path):
    rows = [{**row, "split": ""} for row in rows_of(serverless)]
    grid = hospitals(write_manifest(tmp_path / "m.csv", rows), tiny)
    run = study("", grid=grid, sweep="split-by=speaker,utterance", method="finetuned")
    assert len(list(run.folder.glob("checkpoints/warm-up-*"))) == 2


def test_unusable_coordinator_rows_do_not_change_the_protocol_silently(study, corpus, tmp_path):
    rows = [{**r, "text": ""} if r["site"] == "server" else r for r in rows_of(corpus)]
    with pytest.raises(InputError, match=r"row 2: .* None of the coordinator's training rows"):
        study(write_manifest(tmp_path / "m.csv", rows))
