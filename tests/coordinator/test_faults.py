"""Hospitals that drop out, come late, send nonsense or refuse."""

import errno
import json
from collections import Counter

import numpy as np
import pytest
from flwr.app import Message

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.coordinator import nodes, progress, run_folder
from fcpfl_app.coordinator.recognition import checkpoints
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.coordinator.register import VARIABLE, Federation
from fcpfl_app.privacy.release import WEIGHT, weighted
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import EvaluateRequest, RouteRequest, TrainReply, TrainRequest
from tests.builders import rows_of, write_manifest
from tests.checks import distance

SITES = ("north", "south", "west")


def tampering(kind, change):
    def meddle(task, reply):
        if not (isinstance(task.body, kind) and task.body.site == "west"):
            return reply
        envelope = change(wire.unpack(reply.content))
        return envelope and Message(content=wire.pack(envelope), metadata=reply.metadata)

    return meddle


def arrays(change):
    return lambda p: Envelope(
        p.body, {SHARED: {k: v if k == WEIGHT else change(v) for k, v in p.parts[SHARED].items()}}
    )


def field(**update):
    return lambda p: Envelope(p.body.model_copy(update=update), p.parts)


@pytest.mark.parametrize(
    ("kind", "change", "said"),
    [
        (
            TrainRequest,
            arrays(lambda v: v * np.nan),
            "'west' sent weights that are misshapen or not finite",
        ),
        (TrainRequest, arrays(lambda v: v[:1]), "'west' sent weights that are misshapen"),
        (TrainRequest, field(weight=1e9), "'west' sent an impossible weight"),
        (
            TrainRequest,
            lambda p: Envelope(p.body, {SHARED: weighted(p.parts[SHARED], 1e9)}),
            "'west' sent an impossible weight",
        ),
        (RouteRequest, field(weights=[1e9]), "'west' sent an impossible weight"),
        (TrainRequest, field(loss=float("inf")), "'west' sent a reply that is not valid"),
        (
            TrainRequest,
            field(site="north"),
            "No answer came from 'west'|'west' sent a reply that is not",
        ),
        (TrainRequest, lambda p: Envelope(p.body), "'west' sent other parts of the model"),
        (TrainRequest, lambda envelope: None, "No answer came from 'west'"),
    ],
    ids=["nan", "shape", "weight", "share", "membership", "loss", "name", "empty", "silence"],
)
@pytest.mark.slow
def test_a_bad_update_is_named_and_the_round_goes_on(study, federation, kind, change, said):
    run = study(
        grid=federation(tampering(kind, change)), method="weighted", rounds=1, round_timeout=77.0
    )
    assert any(part in run.results["incidents"][0]["text"] for part in said.split("|"))
    replies = [wire.opened(reply) for reply in run.grid.received]
    good = [p for p in replies if p and isinstance(p.body, TrainReply) and p.body.weight in (12, 6)]
    expected = np.average(
        [p.parts[SHARED]["lm_head.bias"] for p in good], 0, [p.body.weight for p in good]
    )
    assert run.models()[0]["lm_head.bias"] == pytest.approx(expected, abs=1e-6)
    assert "west missed part of the run" in (run.folder / "report.html").read_text()
    assert run.grid.timeouts[-1] == 77


def test_a_site_that_leaves_is_in_no_total_until_it_is_back(
    study, federation, tmp_path, monkeypatch
):
    def leave(task, reply):
        if isinstance(task.body, EvaluateRequest) and (task.body.split, task.body.site) == (
            "test",
            "west",
        ):
            grid.offline = {2}
        return reply

    grid = federation(leave)
    results = study(grid=grid, out=tmp_path, method="fedavg").results
    assert [list(method["sites"]) for method in results["methods"].values()] == [
        ["north", "south"]
    ] * 2
    assert "The totals leave out west" in (tmp_path / "report.html").read_text()
    back = study(grid=federation(), out=tmp_path, method="fedavg", resume=True)
    assert list(back.results["methods"]["pretrained"]["sites"]) == list(SITES)
    assert not back.grid.tasks(TrainRequest)
    monkeypatch.setattr(nodes, "_GRACE_SECONDS", 0)
    away = study(grid=federation(names=SITES[:2]), out=tmp_path, method="fedavg", resume=True)
    assert "'west' took part earlier" in away.results["incidents"][-1]["text"]


def test_a_site_whose_data_changes_is_left_out_and_so_is_dev_wer(
    study, federation, corpus, tmp_path
):
    def withdraw(task, reply):
        if isinstance(task.body, RouteRequest):
            write_manifest(tmp_path / "m.csv", rows_of(corpus)[:-1])
        return reply

    grid = federation(withdraw, manifest=write_manifest(tmp_path / "m.csv", rows_of(corpus)))
    entry = study(grid=grid, method="fedavg", rounds=1).results["methods"]["fedavg"]
    assert list(entry["sites"]) == ["north", "south"]
    assert [item["dev_wer"] is None for item in entry["history"]] == [False, True]


@pytest.mark.parametrize("method", ["fcpfl", "local", "fltac"])
@pytest.mark.slow
def test_a_site_that_comes_late_joins_at_the_next_round(study, federation, method):
    def arrive(task, reply):
        if isinstance(task.body, TrainRequest):
            grid.offline = set()
        return reply

    grid = federation(arrive)
    grid.offline = {2}
    run = study(grid=grid, method=method)
    rounds = Counter(task.body.site for task in grid.tasks(TrainRequest))
    assert rounds == {"north": 2, "south": 2, "west": 2 if method == "local" else 1}
    assert list(run.results["methods"][method]["sites"]) == list(SITES)
    assert run.results["incidents"][0]["text"] == "Site 'west' joined after the start."
    assert (
        "the data of site west"
        in json.loads((run.folder / "data.json").read_text())["fingerprints"]
    )


def test_a_latecomer_cannot_take_a_name(study, federation):
    def arrive(task, reply):
        if isinstance(task.body, TrainRequest):
            grid.offline = set()
        return reply

    grid = federation(arrive, ("north", "south", "North"))
    grid.offline = {2}
    run = study(grid=grid, method="fedavg")
    assert list(run.results["protocol"]["sites"]) == ["north", "south"]
    assert sum("claims the site name 'North'" in line for line in run.lines) == 1


def test_a_key_serves_only_the_name_that_it_was_registered_under(
    study, federation, tmp_path, monkeypatch
):
    grid = federation()
    register = dict(zip(("north", "south", "east"), grid.get_node_ids(), strict=True))
    Federation(host="h", port=1, link_port=2, sites=register).save(tmp_path)
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    run = study(grid=grid, method="pretrained")
    assert list(run.results["protocol"]["sites"]) == ["north", "south"]
    assert "has the key of 'east' and claims 'west'" in run.lines[0]


def test_a_full_disk_stops_the_run_whole_and_it_resumes(
    study, federation, plain, corpus, tmp_path, monkeypatch
):
    write = checkpoints.write_weights

    def until_full(path, weights):
        if "round-2" in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, weights)

    out = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoints, "write_weights", until_full)
        study(grid=federation(), out=out)
    assert "disk is full" in progress.read_status(out).error
    rows = rows_of(corpus)
    changed = write_manifest(tmp_path / "m.csv", rows[:-1])
    with pytest.raises(InputError, match=r"changed since .* site west"):
        study(grid=federation(manifest=changed), out=out, resume=True)
    assert distance(study(grid=federation(), out=out, resume=True).models(), plain.models()) == 0


def test_below_the_quorum_the_run_stops(study, federation):
    def silent(task, reply):
        return None if isinstance(task.body, TrainRequest) and task.body.site != "north" else reply

    with pytest.raises(RunError, match=r"'south'.*'west'.*leaves 1 of a quorum of 2"):
        study(grid=federation(silent), method="fedavg")


@pytest.mark.parametrize("listing", [False, True], ids=["streamed", "listed"])
def test_rejected_updates_count_together_against_the_quorum(
    study, federation, tmp_path, monkeypatch, listing
):
    def overweigh(task, reply):
        if not isinstance(task.body, TrainRequest) or task.body.site == "north":
            return reply
        sent = wire.unpack(reply.content)
        heavy = Envelope(sent.body, {SHARED: weighted(sent.parts[SHARED], 2)})  # fedavg's is 1
        return Message(content=wire.pack(heavy), metadata=reply.metadata)

    if listing:  # as a subclass may
        aggregate = FcpflStrategy.aggregate_train
        monkeypatch.setattr(
            FcpflStrategy, "aggregate_train", lambda s, n, replies: aggregate(s, n, list(replies))
        )
    with pytest.raises(RunError, match=r"'south' sent an impossible.*'west'.*1 of a quorum of 2"):
        study(grid=federation(overweigh), out=tmp_path, method="fedavg", warmup_epochs=0)
    assert run_folder.incidents(tmp_path) == []
