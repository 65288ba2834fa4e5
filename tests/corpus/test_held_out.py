"""The splits by prompt, by prompt and speaker, and with one speaker left out."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import checks
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.splits import SplitSpec, assign, at_coordinator, people_at_sites, split_of

PROMPTS = [f"say {a}{b}" for a, b in product("abcdef", repeat=2)]
seeds, few = st.integers(0, 2**32 - 1), settings(max_examples=5)


def spec(by, seed=0, **more):
    return SplitSpec(seed=seed, split_by=by, simulated_sites=2, server_share=0.3, **more)


def rows(sites, prompts=PROMPTS):
    """One speaker for each of `sites`, who says every prompt."""
    return [
        Row(Path("m.csv"), n + 2, Path(f"{n}.wav"), f"s{speaker}", text, site)
        for n, ((speaker, site), text) in enumerate(product(enumerate(sites), prompts))
    ]


def of(placed, split, trait):
    return {getattr(row, trait) for row in placed if row.split == split}


@few
@given(seeds, st.sampled_from(["prompt", "prompt-and-speaker"]))
def test_real_sites_and_the_coordinator_agree_without_meeting(seed, by):
    every, plan = rows(["server", *["north"] * 3, *["south"] * 4]), spec(by, seed)
    own = {site: [r for r in every if r.site == site] for site in ("server", "north", "south")}
    apart = at_coordinator(own["server"], plan) + assign(own["north"], plan)
    apart += assign(own["south"], plan)
    assert of(apart, "test", "text")
    assert not of(apart, "test", "text") & (of(apart, "train", "text") | of(apart, "dev", "text"))
    assert not of(apart, "dev", "text") & of(apart, "train", "text")
    shared = of(checks.at_sites(apart), "test", "speaker") & of(apart, "train", "speaker")
    assert len(shared) == (7 if by == "prompt" else 0)
    together = assign(every, plan)
    assert together[len(PROMPTS) :] == apart[len(PROMPTS) :]
    assert of(together[: len(PROMPTS)], "train", "text") == of(apart, "train", "text")


def test_a_prompt_is_the_same_however_it_is_typed():
    forms = ["Two ice creams, please!", "2 ICE-CREAMS PLEASE", " two icecreams please"]
    found = [{split_of(form, seed) for form in forms} for seed in range(40)]
    assert {frozenset(one) for one in found} == {frozenset([s]) for s in ("train", "dev", "test")}
    assert len({split_of(character, 0) for character in "你好谢再见请水茶是不"}) > 1


def test_a_split_column_gives_way_but_test_speakers_stay_so():
    every = rows(["north"] * 5)
    mixed = [replace(r, split="test" if r.number % 2 else "train") for r in every]
    for by in ("prompt", "prompt-and-speaker", "leave-one-speaker-out"):
        assert assign(mixed, spec(by)) == assign(every, spec(by))
    for speaker in ("s0", "s1"):
        marked = [replace(r, split="test" if r.speaker == speaker else "train") for r in every]
        assert of(assign(marked, spec("prompt-and-speaker")), "test", "speaker") == {speaker}


def test_where_each_site_is_one_speaker_the_coordinator_gives_up_the_tested_voice():
    at_sites = rows("abcde")
    every = at_sites + [replace(r, site="server", number=-r.number) for r in at_sites]
    placed = assign(every, spec("prompt-and-speaker"))
    (tested,) = of(placed, "test", "speaker")
    assert tested not in of(placed, "train", "speaker") | of(placed, "dev", "speaker")


@few
@given(seeds, st.sampled_from([[""] * 6, ["server", "a", "a", "b", "c", "c"]]))
def test_each_person_at_a_site_is_tested_once_and_never_heard(seed, sites):
    every = rows(sites, PROMPTS[:2])
    every[-1] = replace(every[-1], speaker="S05")  # the same person as s5
    if sites[0]:
        every.append(replace(every[2], site="server", number=99))
    tested = []
    for fold, ids in enumerate(people_at_sites(every, seed)):
        placed = assign(every, spec("leave-one-speaker-out", seed, fold=fold))
        assert of(placed, "test", "speaker") == ids
        assert not ids & of(placed, "train", "speaker")
        assert "server" in of(placed, "train", "site") - of(placed, "test", "site")
        tested += [row.number for row in placed if row.split == "test"]
    assert sorted(tested) == [row.number for row in every if row.site != "server"]


@pytest.mark.parametrize(
    ("by", "sites", "prompts", "words"),
    [
        ("prompt", "aab", 1, "m.csv leaves nothing to (test|train) on.*another seed"),
        ("prompt-and-speaker", "a", 36, "m.csv leaves nothing to test on.*Add prompts or speakers"),
        ("leave-one-speaker-out", "a", 36, "m.csv has too few speakers.*Add speakers"),
    ],
)
def test_a_split_that_leaves_nothing_to_test_is_refused(by, sites, prompts, words):
    with pytest.raises(InputError, match=words):
        checks.check_recognition(assign(rows(sites, PROMPTS[:prompts]), spec(by)), [], spec(by))
