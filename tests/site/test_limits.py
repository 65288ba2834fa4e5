"""What a policy lets a coordinator ask, and what it keeps to the site."""

import json

import numpy as np
import pytest

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.protocol import shapes, wire
from fcpfl_app.protocol.recognition import ClusterSumsReply
from fcpfl_app.site import audit, ledger
from fcpfl_app.site.policy import LimitError, read_policy
from tests.builders import rows_of, write_manifest
from tests.grid import LocalGrid


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("max-epochs = 2", {"local_epochs": 3}),
        ("max-epochs = 5", {"personalise": "site", "max_rounds": 6}),
        ("max-questions = 3", {}),
        ("max-hours = 1e-9", {}),
        ("max-gb = 1e-5", {}),
        ("max-message-mb = 0.003", {}),
    ],
)
def test_a_run_stops_at_each_limit_and_the_site_says_which(alone, caplog, monkeypatch, line, keys):
    monkeypatch.setattr("fcpfl_app.site.gate.log.propagate", True)
    with pytest.raises(RunError, match="reached a limit in its policy"):
        alone(line, warmup_epochs=0, **keys)
    assert f"the policy's {line.split()[0]}" in caplog.text


def policy_in(folder, *lines):
    (folder / "site.toml").write_text("\n".join(["site = 'a'", "manifest = 'm.csv'", *lines]))
    return read_policy(folder / "site.toml")


@pytest.mark.parametrize("again", [("run", 2), ("renamed", 1)])
def test_a_new_name_or_a_resume_alone_does_not_reset_a_limit(tmp_path, again):
    policy = policy_in(tmp_path, "max-questions = 2")
    ledger.Ledger(policy, "run", 1).charge(questions=2)
    with pytest.raises(LimitError, match="max-questions"):
        ledger.Ledger(policy, *again).charge(questions=1)
    ledger.Ledger(policy, "../another", 3).charge(questions=2)
    assert sorted(account.run for account in ledger.accounts(policy.records)) == [
        "../another",
        "run",
    ]


@pytest.mark.parametrize("line", ["max-hours = inf", "max-epochs = 0", "split-by = ['site']"])
def test_a_limit_that_bounds_nothing_is_named(tmp_path, line):
    with pytest.raises(InputError, match=f"'{line.split()[0]}' is wrong"):
        policy_in(tmp_path, line)


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("personalise = false", {"personalise": "site"}),
        ("split-by = ['speaker']", {"split_by": "utterance"}),
        ("", {"split_by": "prompt", "seed": 4}),
    ],
)
def test_what_the_policy_forbids_is_refused(alone, line, keys):
    with pytest.raises(RunError, match="its policy does not allow"):
        alone(line, warmup_epochs=0, **keys)


@pytest.fixture
def unsplit(corpus, tmp_path):
    rows = [row | {"split": ""} for row in rows_of(corpus) if row["site"] == "north"]
    return write_manifest(tmp_path / "unsplit.csv", rows)


def test_the_site_and_not_the_run_chooses_the_split(alone, unsplit):
    def split(*lines, seed):
        keys = {"method": "pretrained", "split_by": "utterance", "seed": seed}
        alone(*lines, own=unsplit, fewest=1, **keys)
        return json.loads(alone.grid.received[1].content["body"]["json"])["fingerprint"]

    assert split(seed=0) == split(seed=1) != split("split-seed = 1", seed=1)


def test_a_run_keeps_the_split_that_it_began_with(tmp_path):
    first = ledger.Ledger(policy_in(tmp_path, "split-seed = 7"), "run", 1)
    first.charge(questions=1)
    later = policy_in(tmp_path, "split-seed = 8")
    assert [ledger.Ledger(later, run, 2).split_seed for run in ("run", "new")] == [7, 8]


def test_a_run_from_an_earlier_release_keeps_its_own_seed(alone, tmp_path):
    alone(method="pretrained")
    path = tmp_path / "records" / audit.FILE
    line = json.loads(path.read_text().splitlines()[-1]) | {"format": 1, "run": "old"}
    old = {key: value for key, value in line.items() if key not in ("version", "code", "installed")}
    path.write_text(json.dumps(old) + "\n")
    assert ledger.Ledger(read_policy(tmp_path / "site.toml"), "old", 5).split_seed is None


@pytest.mark.parametrize(
    ("arrays", "fits"),
    [
        ({"a": np.ones((2, 3))}, True),
        ({"a": np.ones((2, 0), int)}, True),
        ({"a": np.ones((2, 4))}, False),
        ({"a": np.ones((1, 3))}, False),
        ({"a": np.ones(6)}, False),
        ({"a": np.ones((2, 3), complex)}, False),
        ({"a": np.full((2, 3), "secret")}, False),
        ({}, False),
    ],
)
def test_shapes(arrays, fits):
    assert shapes.fit(arrays, {"a": (2, shapes.up_to(3))}) is fits


@pytest.fixture
def without_coordinators_speech(study, corpus, tiny, tmp_path):
    def start(*forbidding):
        nodes = [
            {"site": site, "manifest": str(corpus), "min-speakers": 1, "backbones": str(tiny)}
            | {"cluster-sums": site not in forbidding, "records": str(tmp_path / site)}
            for site in ("north", "south")
        ]
        keys = {"method": "fcpfl-plus", "rounds": 1, "warmup_epochs": 0, "clusters": 2}
        return study("", grid=LocalGrid(nodes, {}), **keys)

    return start


def test_a_site_that_forbids_cluster_sums_gives_none_and_still_trains(without_coordinators_speech):
    run = without_coordinators_speech("south")
    replies = [wire.unpack(reply.content) for reply in run.grid.received]
    sums = [reply for reply in replies if isinstance(reply.body, ClusterSumsReply)]
    assert {(reply.body.site, bool(reply.parts)) for reply in sums} == {
        ("north", True),
        ("south", False),
    }
    assert len(sums) <= 2 * 12
    assert list(run.results["methods"]["fcpfl-plus"]["sites"]) == ["north", "south"]
    assert any("south: its policy forbids cluster-sums" in line for line in run.lines)


def test_such_a_site_counts_its_utterances_under_few_clusterings(alone, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_ROUTERS", 1)
    keys = {"method": "fcpfl-plus", "warmup_epochs": 0}
    alone("cluster-sums = false", **keys)
    with pytest.raises(RunError, match="its policy does not allow"):
        alone("cluster-sums = false", methods="cbfl,fcpfl-plus", **keys)


def test_if_every_site_forbids_them_the_run_says_what_to_do(without_coordinators_speech):
    with pytest.raises(InputError, match="Give the coordinator some speech"):
        without_coordinators_speech("north", "south")


@pytest.mark.parametrize(("version", "who"), [(1, "node \\d+"), (99, "the coordinator")])
def test_the_greeting_names_who_must_upgrade(study, corpus, monkeypatch, version, who):
    def other_release(task, reply):
        reply.content["body"]["version"] = version
        return reply

    monkeypatch.setattr("fcpfl_app.coordinator.nodes._GRACE_SECONDS", 0)
    grid = LocalGrid([{"site": "north", "manifest": str(corpus)}], {}, meddle=other_release)
    with pytest.raises(RunError, match=f"speaks version {version} .* so {who} must upgrade"):
        study(grid=grid, min_sites=1)
