from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.dev_rows import set_aside
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.splits import SplitSpec, assign
from fcpfl_app.corpus.usable import CheckedRows


def protocol(seed=0, by="speaker"):
    return SplitSpec(seed=seed, split_by=by, simulated_sites=3, server_share=0.3)


def rows(speakers, takes=3):
    return [
        Row(Path("m.csv"), s * takes + t + 2, Path(f"{s}-{t}.wav"), f"s{s}", "A")
        for s in range(speakers)
        for t in range(takes)
    ]


def places(assigned):
    found = defaultdict(set)
    for row in assigned:
        found[row.speaker].add((row.site, row.split))
    return found


@given(st.integers(3, 60), st.integers(0, 99))
def test_each_speaker_has_one_place_whatever_the_row_order(speakers, seed):
    found = places(assign(rows(speakers), protocol(seed)))
    assert all(len(place) == 1 for place in found.values())
    assert found == places(assign(rows(speakers)[::-1], protocol(seed)))
    used = set.union(*found.values())
    assert {split for site, split in used if site == "server"} == {"train"}
    for site in {site for site, _ in used} - {"server"}:
        assert {(site, "train"), (site, "test")} <= used


def test_the_seed_changes_the_assignment():
    assert assign(rows(30), protocol(0)) != assign(rows(30), protocol(1))


def test_splitting_by_utterance_tests_on_seen_speakers():
    for place in places(assign(rows(4, takes=30), protocol(by="utterance"))).values():
        assert sorted(split for _, split in place) == ["dev", "test", "train", "train"]


@given(st.integers(0, 99))
def test_two_microphones_of_one_take_stay_together(seed):
    both = [replace(row, take=str(row.number // 2)) for row in rows(3, takes=40)]
    found = defaultdict(set)
    for row in assign(both, protocol(seed, by="utterance")):
        found[row.take].add((row.site, row.split))
    assert all(len(place) == 1 for place in found.values())
    assert {split for _, split in set.union(*found.values())} == {"train", "dev", "test"}


@pytest.mark.parametrize("site", ["a", "b", "server"])
def test_a_speaker_in_train_and_test_is_refused_unless_asked_for(site):
    leak = [
        Row(Path("m.csv"), 2, Path("1.wav"), "ann", "A", site, "train"),
        Row(Path("m.csv"), 3, Path("2.wav"), "ann", "A", "a", "test"),
    ]
    with pytest.raises(
        InputError, match=r"row 3: speaker 'ann' is in test here and in train in row 2"
    ):
        assign(leak, protocol())
    assert assign(leak, protocol(by="utterance")) == leak


@given(st.integers(1, 40))
def test_a_real_site_holds_out_enough_speakers_or_none(speakers):
    own = [replace(row, site="north") for row in rows(speakers, takes=1)]
    sizes = Counter(row.split for row in assign(own, protocol(), min_speakers=3))
    assert all(size >= min(3, speakers) for size in sizes.values())
    assert ("test" in sizes) == (speakers >= 6)


@given(
    st.integers(1, 30),
    st.integers(2, 5),
    st.integers(1, 3),
    st.sampled_from(["speaker", "utterance"]),
    st.integers(0, 99),
)
def test_dev_rows_come_from_training_and_leave_enough_speakers(speakers, takes, fewest, by, seed):
    given_rows = [
        replace(row, site="a", split="test" if row.speaker == "s0" else "train")
        for row in rows(speakers + 1, takes)
    ]
    spec = protocol(seed, by).model_copy(update={"dev_from_train": True})

    def split(these):
        checked, _ = set_aside(CheckedRows([Utterance(r, None) for r in these], []), spec, fewest)
        return {utterance.row.number: utterance.row for utterance in checked.usable}

    found = split(given_rows)
    assert found == split(given_rows[::-1])
    moves = {(row.split, found[row.number].split) for row in given_rows}
    assert moves - {("train", "train"), ("test", "test")} == (
        {("train", "dev")} if speakers >= fewest else set()
    )
    dev, train = ({r.speaker for r in found.values() if r.split == s} for s in ("dev", "train"))
    if dev:
        assert min(len(dev), len(train)) >= fewest
        assert dev <= train or (by == "speaker" and not dev & train)
        assert split(found.values()) == found
