"""Runs under the stricter splits, the scores on seen prompts, and a simulated speaker minimum."""

import csv
import html
import json

import jiwer
import pytest

from fcpfl_app import check, evaluate
from fcpfl_app.base.errors import InputError
from fcpfl_app.cli import display
from fcpfl_app.metrics.results import load_results, parse_results
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import DescribeDataRequest
from fcpfl_app.report.page import write_report
from fcpfl_app.site import gate
from tests.builders import rows_of, write_manifest
from tests.grid import LocalGrid

QUICK = {"method": "fedavg", "rounds": 1, "warmup_epochs": 0}
LEAVE_ONE_OUT = {"split_by": "leave-one-speaker-out"}


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def transcripts(run, name):
    return [
        row for path in run.folder.glob(f"sites/*/transcripts/{name}.csv") for row in read(path)
    ]


def wer(rows):
    return jiwer.wer([row["reference"] for row in rows], [row["hypothesis"] for row in rows])


def told(results, folder, capsys):
    """The page, and what the terminal shows."""
    write_report(folder, results)
    capsys.readouterr()
    display.show(results)
    return html.unescape((folder / "report.html").read_text()), capsys.readouterr().out


def hospitals(manifest, tiny, minimum):
    shared = {"manifest": str(manifest), "min-speakers": minimum, "backbones": str(tiny)}
    return LocalGrid([{"site": name, **shared} for name in ("north", "south", "west")], {})


@pytest.fixture(scope="module")
def repeated(corpus, tmp_path_factory):
    """A test text of north's is trained on at north, and one of south's at the coordinator."""
    rows = rows_of(corpus)
    for tested, trained in (("north", "north"), ("south", "server")):
        source = next(r for r in rows if (r["site"], r["split"]) == (trained, "train"))
        target = next(r for r in rows if (r["site"], r["split"]) == (tested, "test"))
        target["text"] = source["text"].lower() + "."
    return write_manifest(tmp_path_factory.mktemp("repeated") / "m.csv", rows)


def test_seen_and_unseen_prompts_are_scored_apart(study, repeated, tiny):
    run = study(repeated, method="pretrained")
    texts = {row["text"].lower() for row in rows_of(repeated) if row["split"] == "train"}
    found = run.results["methods"]["pretrained"]["prompts"]
    alone = evaluate(tiny, repeated, decoder="greedy", device="cpu").prompts
    for kind in ("seen", "unseen"):
        rows = [
            r
            for r in transcripts(run, "pretrained")
            if (r["reference"] in texts) == (kind == "seen")
        ]
        assert found[kind]["utterances"] == len(rows) >= 2
        assert found[kind]["wer"] == alone[kind].wer == pytest.approx(wer(rows))

    real = study(repeated, grid=hospitals(repeated, tiny, 1), method="pretrained")
    own = real.results["methods"]["pretrained"]["prompts"]
    assert 0 < own["seen"]["utterances"] < found["seen"]["utterances"]
    assert "cannot see the others' texts" in (real.folder / "report.html").read_text()


def test_both_kinds_are_withheld_if_one_has_too_few_speakers(study, repeated):
    run = study(repeated, method="pretrained", min_speakers=2)
    method, withheld = (
        run.results["methods"]["pretrained"],
        run.results["protocol"]["withheld_prompts"],
    )
    assert withheld == ["north", "south"]
    assert (
        sum(part["words"] for part in method["prompts"].values())
        == method["sites"]["west"]["words"]
    )
    assert "prompts leave out north and south" in run.lines[-2]


@pytest.fixture(scope="module")
def by_prompt(study, repeated):
    return study(repeated, split_by="prompt", **QUICK)


def test_known_speakers_lead_with_the_interval_for_these_patients(
    by_prompt, plain, tmp_path, capsys
):
    results = load_results(by_prompt.folder)
    method, protocol = results.methods["fedavg"], results.protocol
    assert (protocol.seen_text_share, list(method.prompts)) == (0, ["unseen"])
    assert (results.lead_question, plain.results["lead_question"]) == (
        "these patients",
        "new patients",
    )
    assert any("in place of the manifest's split column" in line for line in by_prompt.lines)
    content = by_prompt.results
    test = content["comparisons"]["fedavg"]["pretrained"]
    test |= {"verdict": "better", "p": 0.01}
    test["within"] |= {"verdict": "worse", "p": 0.01}
    page, printed = told(parse_results(content), tmp_path, capsys)
    assert "a clear improvement for these patients.</h1>" in page
    assert "({:.3f}-{:.3f})".format(*method.ci95_within) in printed
    assert "({:.3f}-{:.3f})".format(*method.ci95) not in printed
    row = read(tmp_path / "tables/methods.csv")[1]
    assert (float(row["ci95_high"]), float(row["ci95_within_high"])) == (
        method.ci95[1],
        method.ci95_within[1],
    )


def test_a_test_that_could_not_be_made_says_so(plain, tmp_path, capsys):
    content = plain.results
    content["comparisons"]["fcpfl"]["pretrained"] |= {"p": None, "verdict": "no clear difference"}
    page, printed = told(parse_results(content), tmp_path, capsys)
    assert "too little data to tell.</h1>" in page and "training: too little data" in printed
    rows = read(tmp_path / "tables/site-gains.csv")  # of two speakers each
    assert {(r["verdict"], r["conclusion"]) for r in rows} == {
        ("no clear difference", "too little data")
    }
    assert page.count('"Verdict">too little data</td>') == len(rows)
    assert '"Against fcpfl">too little data</td>' in page


def test_every_score_that_a_phrase_list_helped_is_labelled(by_prompt, tmp_path, capsys):
    assert "phrase list" not in (by_prompt.folder / "report.html").read_text()
    content = by_prompt.results | {"decoder": {"kind": "beam", "vocabulary": 3}}
    page, printed = told(parse_results(content), tmp_path, capsys)
    assert "errors per 100 words with a phrase list" in printed
    rated = [
        path
        for path in tmp_path.glob("tables/*")
        if {"wer", "difference", "dev_wer"} & set(read(path)[0])
    ]
    assert {row["phrase_list"] for path in rated for row in read(path)} == {"True"}
    assert page.count('class="label">These figures used a phrase list') == len(rated) > 4


def test_each_speaker_is_tested_once_and_the_folds_are_pooled(study, corpus, tmp_path):
    people = {"secretperson6": "north", "secretperson7": "north", "secretperson13": "south"}
    rows = [row for row in rows_of(corpus) if people.get(row["speaker"]) == row["site"]]
    lost = rows[0] | {"speaker": "lost", "audio": "gone.wav"}
    manifest = write_manifest(tmp_path / "m.csv", [*rows, lost])
    keys = QUICK | LEAVE_ONE_OUT | {"methods": "fedavg,local", "group_by": "sex"}
    run = study(manifest, **keys)
    results = load_results(run.folder)
    for name, method in results.methods.items():
        scored = transcripts(run, f"fold*{name}*")
        assert sorted(int(row["row"]) for row in scored) == list(range(2, len(rows) + 2))
        assert (method.wer, method.speakers) == (pytest.approx(wer(scored)), 3)
        assert sum(group.errors for group in method.groups["sex"].values()) == method.errors
    tested = {name: site.splits["test"].speakers for name, site in results.protocol.sites.items()}
    assert (results.protocol.folds, tested) == (3, {"north": 2, "south": 1})
    assert sum("is left out" in line for line in run.lines) == 1
    for path in run.folder.glob("folds/*/assignment.json"):
        placed = json.loads(path.read_text())["rows"]
        voices = {(rows[r["row"] - 2]["speaker"], r["split"] == "test") for r in placed}
        assert sorted(tested for _, tested in voices) == [False, False, True]
    again = study(manifest, run.folder, resume=True, **keys)
    assert load_results(again.folder).methods == results.methods
    assert not [r for r in again.grid.received if r.metadata.message_type.startswith("train")]


def test_one_speakers_score_never_leaves_a_hospital(study, plain, corpus, tiny):
    for keys in ({"min_speakers": 2}, {"sweep": "seed=1,2"}, {"grid": hospitals(corpus, tiny, 1)}):
        with pytest.raises(InputError, match="leave-one-speaker-out"):
            study(**LEAVE_ONE_OUT, **keys)
    asked, grid = plain.grid.tasks(DescribeDataRequest)[0].body, hospitals(corpus, tiny, 1)
    splits = asked.spec.splits.model_copy(update=LEAVE_ONE_OUT)
    asked = asked.model_copy(update={"spec": asked.spec.model_copy(update={"splits": splits})})
    (context,) = (c for c in grid._contexts.values() if c.node_config["site"] == asked.site)
    assert wire.unpack(gate.answer(wire.pack(Envelope(asked)), context)).body.code == "policy"


def test_a_simulation_refuses_what_hospitals_would(study, corpus, tiny):
    with pytest.raises(InputError, match="No site has test rows"):
        study(grid=hospitals(corpus, tiny, 3), min_speakers=1, **QUICK)
    with pytest.raises(InputError, match="no site 3 test speakers"):
        study(min_speakers=3, **QUICK)
    assert "no site 3 test speakers" in check(corpus, config={"min-speakers": 3}).problems[0]


def test_a_simulation_withholds_what_hospitals_would(study, corpus, tiny, tmp_path):
    gone = {
        f"secretperson{n}" for n in (13, 14, 26)
    }  # leaving south one to train, west one to test
    rows = [row for row in rows_of(corpus) if row["speaker"] not in gone]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    real = study(manifest, grid=hospitals(manifest, tiny, 2), **QUICK).results
    simulated = study(manifest, min_speakers=2, **QUICK, methods="fedavg,centralised").results
    assert simulated["protocol"]["sites"] == real["protocol"]["sites"]
    assert [site["withheld"] for site in real["protocol"]["sites"].values()] == [
        [],
        ["train"],
        ["test"],
    ]
    assert simulated["methods"]["fedavg"]["sites"] == real["methods"]["fedavg"]["sites"]


def test_screening_takes_the_minimum_too(screen):
    with pytest.raises(InputError, match="min-speakers = 50 would refuse"):
        screen(min_speakers=50)
