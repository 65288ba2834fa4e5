"""A hospital's policy, its gate and its audit log."""

import csv
import errno
import json

import jiwer
import numpy as np
import pytest
from typer.testing import CliRunner

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.cli.main import app
from fcpfl_app.privacy.release import WEIGHT, Contribution
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Acknowledgement
from fcpfl_app.site import audit
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.policy import read_policy
from fcpfl_app.site.recognition import training
from tests.builders import rows_of, write_manifest
from tests.recognition.test_export import errors_of


def test_a_site_keeps_its_copy_and_logs_all_that_left(alone, corpus, tmp_path):
    run = alone(tuning="full", method="fcpfl")
    (copy,) = (tmp_path / "records/runs").iterdir()
    entry = run.results["methods"]["fcpfl"]
    assert json.loads((copy / "results.json").read_text())["methods"] == run.results["methods"]
    assert (copy / "report.html").exists()
    assert errors_of(copy / "model", corpus, "north")[0] == entry["errors"]
    with (copy / "transcripts/fcpfl.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (
        jiwer.wer([r["reference"] for r in rows], [r["hypothesis"] for r in rows]) == entry["wer"]
    )
    assert not list(run.folder.rglob("transcripts"))

    (summary,) = json.loads(CliRunner().invoke(app, ["audit", str(tmp_path), "--json"]).stdout)[
        "runs"
    ]
    sizes = [wire.size(reply.content) for reply in run.grid.received]
    assert [sum(s[key] for s in summary["sent"]) for key in ("messages", "bytes")] == [
        len(sizes),
        sum(sizes),
    ]
    assert "Trained weights" in CliRunner().invoke(app, ["audit", str(tmp_path)]).stdout

    path = tmp_path / "records" / audit.FILE
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:3], *lines[4:], '{"format": 1, "ti']))
    alone(method="pretrained")
    log = audit.read_log(path)
    assert (log.broken, log.unreadable) == ([4], [len(lines)])
    assert "altered at line 4" in str(CliRunner().invoke(app, ["audit", str(path)]).exception)


def test_the_run_cannot_override_the_policy(alone, corpus, tmp_path):
    with pytest.raises(RunError, match="its policy does not allow"):
        alone("tasks = ['screening']", run_config={"tasks": "asr"})
    with pytest.raises(RunError, match="its policy does not allow"):
        alone(run_config={"site-manifest": str(corpus)})
    write_manifest(tmp_path / "less.csv", [r for r in rows_of(corpus) if r["split"] != "dev"])
    wishes = {"site-manifest": "less", "manifest": str(corpus), "min-speakers": 99}
    site = alone("manifests = {less = 'less.csv'}", run_config=wishes).results["protocol"]["sites"][
        "north"
    ]
    assert [amount["utterances"] for amount in site["splits"].values()] == [12, 0, 4]


@pytest.mark.parametrize(
    "smuggle",
    [
        lambda d: Draft(
            d.body,
            {SHARED: Contribution({**d.contributions[SHARED].arrays, "secret": np.ones(3)}, 9)},
        ),
        lambda d: Draft(d.body, {**d.contributions, Part("shared", 7): d.contributions[SHARED]}),
        lambda d: Draft(
            d.body,
            {SHARED: Contribution({**d.contributions[SHARED].arrays, WEIGHT: np.ones(2)}, 9)},
        ),
        lambda d: Draft(Acknowledgement(site="secret")),
        lambda d: Draft(d.body.model_copy(update={"loss": "secret"}), d.contributions),
    ],
    ids=["array", "part", "shape", "kind", "type"],
)
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_only_what_a_task_declares_passes_the_gate(alone, monkeypatch, smuggle):
    train = training.train
    monkeypatch.setattr(training, "train", lambda *arguments: smuggle(train(*arguments)))
    with pytest.raises(RunError, match="an unexpected error"):
        alone(warmup_epochs=0)
    assert json.loads(alone.grid.received[-1].content["body"]["json"]) == {
        "site": "north",
        "code": "internal",
    }
    assert not alone.grid.received[-1].content.array_records


def test_nothing_leaves_when_the_log_cannot_be_written(alone, monkeypatch):
    record = audit.record

    def until_full(policy, run_id, asked, reply, size, **more):
        if reply.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        record(policy, run_id, asked, reply, size, **more)

    monkeypatch.setattr(audit, "record", until_full)
    with pytest.raises(RunError, match="could not read or write its disk"):
        alone(warmup_epochs=0)
    assert not any(reply.content.array_records for reply in alone.grid.received)


@pytest.mark.parametrize("line", ["min-speakers = 0", "min_speakers = 5", "tasks = ['all']"])
def test_a_mistake_in_the_policy_is_named(tmp_path, line):
    (tmp_path / "site.toml").write_text(f"site = 'a'\nmanifest = 'm.csv'\n{line}")
    with pytest.raises(InputError, match=f"site.toml: '{line.split()[0]}' is wrong"):
        read_policy(tmp_path / "site.toml")
