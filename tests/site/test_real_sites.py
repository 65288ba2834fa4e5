"""Nodes configured as hospitals are: each with its own manifest, which the coordinator lacks."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest

from fcpfl_app.base.errors import RunError
from fcpfl_app.clustering.router import Router
from fcpfl_app.privacy.minimum import SpeakerMinimum
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.protocol import wire
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.site.recognition import training
from tests.builders import rows_of, tiny_backbone, write_manifest
from tests.checks import distance
from tests.grid import LocalGrid

MARKERS = ("secretfile", "secretperson", "DECADE")


@pytest.fixture
def deploy(study, corpus, tiny, tmp_path):
    def manifest(site):
        own = [row for row in rows_of(corpus) if row["site"] == site]
        return str(write_manifest(tmp_path / f"{site}.csv", [{**r, "site": ""} for r in own]))

    def start(west=None, **keys):
        nodes = [
            {"site": site, "manifest": manifest(site), "min-speakers": 1, "backbones": str(tiny)}
            for site in ("north", "south", "west")
        ]
        nodes[-1].update(west or {})
        start.grid = LocalGrid(nodes, {})
        return study(manifest("server"), grid=start.grid, **{"quorum": 3, **keys})

    return start


def text_of(grid):
    return "".join(reply.content["body"]["json"] for reply in grid.received)


def test_real_sites_give_the_simulations_result_and_send_no_secret(deploy, plain):
    run = deploy()
    assert distance(run.models(), plain.models()) == 0
    assert run.results["methods"]["fcpfl"]["sites"] == plain.results["methods"]["fcpfl"]["sites"]
    kept = "".join(path.read_text() for path in run.folder.rglob("*.json"))
    assert not [marker for marker in MARKERS if marker in text_of(run.grid) + kept]
    arrays = {
        n for r in run.grid.received for m in wire.unpack(r.content).parts.values() for n in m
    }
    assert arrays == {*run.models()[0], WEIGHT}


def test_an_errors_text_stays_at_the_site(deploy, monkeypatch, caplog):
    def fail(*arguments):
        raise ValueError(" ".join(MARKERS))

    monkeypatch.setattr(training, "train", fail)
    monkeypatch.setattr(logging.getLogger("flwr"), "propagate", True)
    with pytest.raises(RunError, match="an unexpected error") as failure:
        deploy()
    assert not [m for m in MARKERS if m in text_of(deploy.grid) + str(failure.value)]
    assert MARKERS[0] in caplog.text


def test_a_sites_bad_manifest_is_reported_without_its_path(deploy):
    with pytest.raises(RunError, match="Site 'west' failed: its manifest"):
        deploy({"manifest": "/secretfile.csv"})
    assert "secretfile" not in text_of(deploy.grid)


def test_a_site_with_another_backbone_is_refused(deploy, tmp_path):
    with pytest.raises(RunError, match="'west' failed: it lacks the coordinator's backbone"):
        deploy({"backbones": str(tiny_backbone(tmp_path / "other", seed=1))})


def test_two_nodes_cannot_share_a_name(deploy):
    with pytest.raises(RunError, match="'north' is taken"):
        deploy({"site": "north"})


def test_a_site_withholds_what_comes_from_too_few_speakers(deploy):
    results = deploy({"min-speakers": 3}, clusters=6).results
    assert list(results["methods"]["fcpfl"]["sites"]) == ["north", "south"]
    assert results["protocol"]["sites"]["west"]["withheld"] == ["dev", "test"]
    guarded, free = (
        r["methods"]["fcpfl"]["clustering"]["site_weights"]["west"]
        for r in (results, deploy(clusters=6).results)
    )
    assert guarded.count(0) > free.count(0)


def test_a_blends_withheld_share_cannot_be_had_by_subtraction():
    """Only the last speaker is in the second cluster, and 3 - 2.6 would be their share."""
    degrees = np.array([[1, 0], [1, 0], [0.6, 0.4]])
    train = [SimpleNamespace(row=SimpleNamespace(speaker=name)) for name in "abc"]
    data = SimpleNamespace(splits={"train": train}, node=SimpleNamespace(minimum=SpeakerMinimum(3)))
    layout = Layout(router=Router(centres=[[0], [1]], threshold=0.3), owners=("shared", "cluster"))
    weights = training.training_weights(layout, degrees, data)
    assert weights.sum(axis=0).tolist() == [3, 0]


def test_only_columns_that_a_site_allows_leave_as_groups(deploy):
    run = deploy({"groups": "sex"}, group_by="sex,age", method="finetuned")
    groups = run.results["methods"]["finetuned"]["groups"]
    assert {c: sum(g["speakers"] for g in found.values()) for c, found in groups.items()} == {
        "sex": 2
    }
    assert "north withheld its scores by sex and age" in (run.folder / "report.html").read_text()
