"""Ids such as P01 and p01 may be one person's, so they never end up in two splits unremarked."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import pytest

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.corpus import splits
from fcpfl_app.corpus.manifest import Row, read_manifest
from fcpfl_app.corpus.splits import SplitSpec, assign
from tests.builders import rows_of, write_manifest
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import refusal, write
from tests.grid import LocalGrid

SIMILAR = [("P01", "p01"), ("P 1", "P1"), ("007", "7"), ("S0 V02", "s00v2")]


def spec(seed=0, by="speaker"):
    return SplitSpec(seed=seed, split_by=by, simulated_sites=2, server_share=0.3)


def rows(*speakers):
    return [Row(Path("m.csv"), n, Path(f"{n}.wav"), s, "A") for n, s in enumerate(speakers, 2)]


def apart(first, second, site="north"):
    one, other = rows(first, second)
    return [replace(one, site=site, split="train"), replace(other, site="north", split="test")]


def as_unrelated(monkeypatch):
    monkeypatch.setattr(splits, "similar_ids", lambda rows: {r.speaker: r.speaker for r in rows})


def leaking(corpus, folder, name="m.csv", **cells):
    """One of west's test speakers has the id of one of its training speakers, in capitals."""
    table = rows_of(corpus)
    west = {row["split"]: row["speaker"] for row in table if row["site"] == "west"}
    for row in table:
        row.update(dict.fromkeys(cells, ""))
        if row["speaker"] == west["test"]:
            row.update(speaker=west["train"].upper(), **cells)
    return write_manifest(folder / name, table)


@pytest.mark.parametrize("site", ["north", "south", "server"])
@pytest.mark.parametrize(("first", "second"), SIMILAR)
def test_a_given_split_that_parts_them_is_refused(first, second, site):
    given = apart(first, second, site)
    message = f"row 3: speaker '{second}' is in test, and the similar id '{first}' in row 2"
    with pytest.raises(InputError, match=message):
        assign(given, spec())
    assert assign(given, spec(by="utterance")) == given


@pytest.mark.parametrize("pair", [("P10", "P1"), ("P101", "P11"), ("7", "7b"), ("1-12", "11-2")])
def test_other_ids_are_not_similar(pair):
    assert assign(apart(*pair), spec()) == apart(*pair)


@pytest.mark.parametrize("options", [{}, {"by_label": True}, {"with_dev": False}])
@pytest.mark.parametrize("pair", SIMILAR[:3])
def test_an_assigned_split_is_refused_if_it_parts_them_and_is_otherwise_unchanged(
    pair, options, monkeypatch
):
    given, refused = rows(*pair, *"abcdefghij"), []
    for seed in range(12):
        with monkeypatch.context() as patch:
            as_unrelated(patch)
            before = assign(given, spec(seed), **options)
        refused.append(before[0].split != before[1].split)
        if refused[-1]:
            with pytest.raises(InputError, match="the similar id"):
                assign(given, spec(seed), **options)
        else:
            assert assign(given, spec(seed), **options) == before
    assert set(refused) == {True, False}


def test_the_column_clears_one_id_and_no_other(tmp_path):
    text = "audio,spk,text,split,Different person\na,7,A,train,\nb,007,A,test,Yes\nc,007,A,test,"
    found = read_manifest(write(tmp_path / "m.csv", text))
    assert [row.split for row in assign(found, spec())] == ["train", "test", "test"]
    with pytest.raises(InputError, match="row 5: speaker '07'"):
        assign(read_manifest(write(tmp_path / "m.csv", f"{text}\nd,07,A,test,no")), spec())
    with pytest.raises(InputError, match="row 4: different_person is 'maybe'"):
        read_manifest(write(tmp_path / "m.csv", f"{text}maybe"))


def test_a_run_that_parted_them_says_so_and_resumes_if_they_are_two_people(
    study, corpus, tmp_path, monkeypatch
):
    keys = {"out": tmp_path / "run", "method": "fedavg", "rounds": 1, "warmup_epochs": 0}
    with monkeypatch.context() as patch:
        as_unrelated(patch)
        before = study(leaking(corpus, tmp_path), **keys).results["methods"]["fedavg"]["errors"]
    with pytest.raises(InputError, match=r"the similar id .* start a new run"):
        study(tmp_path / "m.csv", resume=True, **keys)
    resumed = study(leaking(corpus, tmp_path, different_person="yes"), resume=True, **keys)
    assert resumed.results["methods"]["fedavg"]["errors"] == before


def test_check_refuses_them_until_the_column_clears_them(corpus, tmp_path):
    def check(path):
        done = fcpfl("check", path, "--json")
        return done.returncode, {warning["kind"] for warning in json.loads(done.stdout)["warnings"]}

    assert check(leaking(corpus, tmp_path)) == (2, {"similar ids"})
    assert check(leaking(corpus, tmp_path, different_person="yes")) == (0, set())


def test_adapt_refuses_them(plain, corpus, tmp_path):
    manifest = leaking(corpus, tmp_path)
    said = refusal("adapt", plain.folder / "model", manifest, "--out", tmp_path / "new")
    assert "the similar id" in " ".join(said.split())


def test_screening_refuses_them(screen, voices, tmp_path):
    table = [{**row, "split": "train"} for row in rows_of(voices)]
    table[0].update(speaker=table[0]["speaker"].upper(), split="test")
    with pytest.raises(InputError, match="the similar id"):
        screen(write_manifest(tmp_path / "m.csv", table))


def test_a_real_site_refuses_them_and_keeps_the_ids(
    study, corpus, tiny, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(logging.getLogger("flwr"), "propagate", True)
    node = {"manifest": str(leaking(corpus, tmp_path)), "min-speakers": 1, "backbones": str(tiny)}
    grid = LocalGrid([{"site": site, **node} for site in ("north", "west")], {})
    with pytest.raises(RunError, match="west") as failure:
        study(grid=grid, quorum=2)
    assert "the similar id" in caplog.text
    assert "secretperson" not in str(failure.value).lower()
