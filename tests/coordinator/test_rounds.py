"""`rounds = "auto"`: when training stops, and which round is kept."""

import json
import shutil

import pytest
from flwr.app import Message

from fcpfl_app.base.errors import RunError
from fcpfl_app.coordinator.recognition import stopping
from fcpfl_app.coordinator.recognition.checkpoints import Round, State
from fcpfl_app.coordinator.recognition.stopping import Stopping
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import ErrorSums, EvaluateRequest, TrainRequest
from tests.builders import rows_of, write_manifest
from tests.checks import distance, kept_at
from tests.grid import LocalGrid

SITES = ("north", "south", "west")


def judged(*rounds, most=9, metric="wer", size=300):
    """Each round gives the word errors of the sites that answered, and maybe the characters'."""

    def sums(errors):
        words, characters = errors if isinstance(errors, tuple) else (errors, 3 * errors)
        return ErrorSums(errors=words, words=size, character_errors=characters, characters=600)

    history = [
        Round.of(number, None, {site: sums(n) for site, n in errors.items()}, "ab")
        for number, errors in enumerate(rounds)
    ]
    verdict = Stopping(most, True, metric).judge(
        State(round=len(rounds) - 1, history=history), "ab"
    )
    return verdict.best.round, verdict.stopped


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([9], (0, None)),
        ([9, 8, 8], (1, None)),
        ([9, 8, 8, 9], (1, "no gain")),
        ([9, 9, 8, 9], (2, None)),
        ([5, 6, 7], (0, "no gain")),
        ([9, 8, 7, 6, 7], (3, "limit")),
    ],
)
def test_it_stops_after_two_rounds_without_a_new_best(errors, expected):
    assert judged(*({"a": n} for n in errors), most=4) == expected


@pytest.mark.parametrize(
    ("errors", "best"),
    [
        ([(40, 120), (41, 100)], 1),
        ([(40, 120), (40, 119)], 1),
        ([(40, 120), (41, 120)], 0),
        ([(40, 120), (43, 100)], 0),
        ([(40, 120), (42, 110), (44, 100)], 1),
        ([(40, 120), (42, 110), (40, 115)], 1),
        ([(40, 120), (42, 110), (39, 130)], 2),
    ],
)
def test_characters_decide_within_two_words_of_the_lowest_score(errors, best):
    assert judged(*({"a": pair} for pair in errors)) == (best, None)


def test_one_round_without_a_new_best_is_enough_on_a_thousand_compared_words():
    both = {"a": 9, "b": 9}
    assert judged(both, both, size=500) == (0, "no gain")
    assert judged(both, both, size=499) == (0, None)
    assert judged(both, {"a": 9}, size=500) == (0, None)


def test_under_three_hundred_words_it_waits_five_rounds_for_a_new_best():
    flat = [{"a": 9}] * 5
    assert judged(*flat, size=300) == (0, "no gain")
    assert judged(*flat, size=299) == (0, None)
    assert judged(*flat, {"a": 9}, size=299) == (0, "no gain")
    assert judged(*flat, {"a": 6}, size=299) == (5, None)


def test_a_language_without_spaces_goes_by_characters():
    assert judged({"a": (9, 20)}, {"a": (8, 21)}, {"a": (7, 20)}, metric="cer") == (0, "no gain")


def test_rounds_are_compared_on_the_sites_that_scored_both():
    assert judged({"a": 5, "b": 40}, {"a": 6}) == (0, None)
    assert judged({"a": 5}, {"a": 4, "b": 40}) == (1, None)
    assert judged({"a": 5}, {"b": 1}, {}, {"a": 6}) == (0, None)


@pytest.fixture
def usual_patience(monkeypatch):
    """Although the tests' sites have few dev words."""
    monkeypatch.setattr(stopping, "SCANT_DEV", 0)


def scripted(curves, stop_at=None):
    """Sets each site's dev errors by round, and can drop the updates of one round."""
    trained = dict.fromkeys(SITES, 0)

    def meddle(task, reply):
        body = task.body
        if isinstance(body, TrainRequest):
            trained[body.site] = body.round
            return None if body.round == stop_at else reply
        if not (isinstance(body, EvaluateRequest) and body.split == "dev"):
            return reply
        sent, curve = wire.unpack(reply.content).body, curves[body.site]
        errors = dict.fromkeys(["errors", "character_errors"], curve[trained[body.site]])
        total = sent.total.model_copy(update=errors)
        changed = Envelope(sent.model_copy(update={"total": total}))
        return Message(content=wire.pack(changed), metadata=reply.metadata)

    return meddle


def everywhere(*curve):
    return dict.fromkeys(SITES, curve)


@pytest.mark.usefixtures("usual_patience")
def test_the_best_round_is_tested_exported_and_delivered_also_after_a_break(
    study, federation, plain, tmp_path
):
    curves = everywhere(5, 4, 2, 3, 2)
    with pytest.raises(RunError, match="No answer"):
        study(grid=federation(scripted(curves, stop_at=4)), out=tmp_path, rounds="auto")
    run = study(grid=federation(scripted(curves)), out=tmp_path, rounds="auto", resume=True)
    assert {task.body.round for task in run.grid.tasks(TrainRequest)} == {4}
    ours, fixed = run.results["methods"]["fcpfl"], plain.results["methods"]["fcpfl"]
    assert (ours["best_round"], ours["stopped"], len(ours["history"])) == (2, "no gain", 5)
    assert ours["dev_wer"] == ours["history"][2]["dev_wer"] == 6 / 18
    assert ours["sites"] == fixed["sites"]
    assert distance(run.models(), plain.models()) == 0
    assert distance(kept_at("west", run), plain.models()) == 0
    assert any("stopped improving. Keeping round 2." in line for line in run.lines)


@pytest.mark.usefixtures("usual_patience")
def test_the_warm_up_can_win_and_a_higher_limit_does_not_test_it_again(study, corpus, tmp_path):
    def run(**keys):
        grid = LocalGrid.simulating(corpus, meddle=scripted(everywhere(1, 2, 3)))
        return study(grid=grid, out=tmp_path, methods="fltac,finetuned", rounds="auto", **keys)

    methods = run(max_rounds=1).results["methods"]
    assert (methods["fltac"]["best_round"], methods["fltac"]["stopped"]) == (0, "limit")
    assert methods["fltac"]["sites"] == methods["finetuned"]["sites"]
    more = run(max_rounds=5, resume=True)
    assert more.results["methods"]["fltac"]["stopped"] == "no gain"
    assert {task.body.split for task in more.grid.tasks(EvaluateRequest)} == {"dev"}
    assert distance(more.models(), more.models("finetuned") * len(more.models())) == 0


@pytest.mark.usefixtures("usual_patience")
def test_sites_that_train_alone_each_keep_their_own_best(study, federation):
    curves = {"north": [1, 2, 2], "south": [3, 1, 2, 2], "west": [4, 3, 2, 2, 3]}
    run = study(grid=federation(scripted(curves)), method="local", rounds="auto")
    asked = [task.body.site for task in run.grid.tasks(TrainRequest)]
    assert [asked.count(site) for site in SITES] == [2, 3, 4]
    assert run.results["methods"]["local"]["dev_wer"] == (1 + 1 + 2) / 18
    one = study(method="local", rounds=1)
    two = study(
        out=shutil.copytree(one.folder, run.folder.with_suffix(".2")), method="local", resume=True
    )
    expected = [run.models("local")[0], one.models()[1], two.models()[2]]
    assert distance([kept_at(site, run)[0] for site in SITES], expected) == 0


@pytest.mark.usefixtures("usual_patience")
def test_repeats_may_stop_at_different_rounds(study, corpus):
    curves = everywhere(3, 4, 4)
    follow = scripted(curves)

    def meddle(task, reply):
        if isinstance(task.body, TrainRequest) and "repeat 2" in task.body.trial:
            curves.update(everywhere(3, 1, 2, 3))
        return follow(task, reply)

    grid = LocalGrid.simulating(corpus, meddle=meddle)
    entry = study(grid=grid, method="fedavg", rounds="auto", repeats=2).results["methods"]["fedavg"]
    assert [item["dev_wer"] * 6 for item in entry["history"][1:]] == pytest.approx([2.5, 3, 3])
    assert (entry["best_round"], entry["dev_wer"] * 6) == (0, pytest.approx(2))


def test_sites_without_dev_rows_set_some_aside_only_if_the_run_needs_them(study, corpus, tmp_path):
    rows = [row for row in rows_of(corpus) if row["split"] != "dev" or row["site"] == "west"]
    manifest, keys = write_manifest(tmp_path / "m.csv", rows), {"method": "finetuned"}
    run = study(manifest, rounds="auto", **keys)
    sites = run.results["protocol"]["sites"]
    assert [site["dev_from_train"] for site in sites.values()] == [True, True, False]
    saved = json.loads((run.folder / "assignment.json").read_text())["rows"]
    moved = [e for e in saved if e["split"] != rows[e["row"] - 2]["split"]]
    assert {(rows[e["row"] - 2]["split"], e["split"]) for e in moved} == {("train", "dev")}
    assert len(moved) == sum(sites[site]["splits"]["dev"]["utterances"] for site in SITES[:2])
    assert sum("set aside from its training rows" in line for line in run.lines) == 2
    fixed = study(manifest, **keys).results["protocol"]["sites"]["north"]
    assert (fixed["dev_from_train"], fixed["splits"]["dev"]["utterances"]) == (False, 0)


def test_without_any_dev_score_it_says_so_and_trains_one_round(study, corpus, tmp_path):
    first = [row for row in rows_of(corpus) if row["audio"].endswith("-0.wav")]
    manifest = write_manifest(tmp_path / "m.csv", [row for row in first if row["split"] != "dev"])
    run = study(manifest, method="fedavg", rounds="auto")
    entry = run.results["methods"]["fedavg"]
    assert (entry["best_round"], entry["stopped"], entry["dev_wer"]) == (1, "no dev", None)
    assert any("no site has dev rows" in line for line in run.lines)
