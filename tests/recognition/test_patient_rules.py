"""The rules of adapting to one patient, without a model."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.clips import Clip, Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.recognition.patient import held_back
from fcpfl_app.recognition.patient.phrases import with_phrases
from fcpfl_app.recognition.patient.stopping import NEAR_TIE, Standing, choose
from fcpfl_app.recognition.usable import ENGLISH
from fcpfl_app.speech.decoder_spec import DecoderSpec


def recordings(train, dev=0, test=0, microphones=1):
    """All files have one name, as in a folder for each session. Each fifth text is a sentence."""
    found = []
    for take, split in enumerate(["train"] * train + ["dev"] * dev + ["test"] * test):
        text, name = "a b c" if take % 5 == 0 else "a", str(take) * (microphones > 1)
        for _ in range(microphones):
            row = Row(Path("m.csv"), len(found), Path("1.wav"), "p", text, split=split, take=name)
            found.append(Utterance(row, Clip(None, 16_000, False, sound=str(len(found)).encode())))
    return found


def parts(usable, seed=0):
    split = held_back.split(usable, [u.row for u in usable], seed)
    return [{u.row.number for u in part} for part in (split.train, split.dev, split.test)]


@pytest.mark.parametrize(
    ("marked", "sizes"),
    [
        ((20, 0, 0), [15, 0, 5]),
        ((100, 0, 0), [80, 0, 20]),
        ((150, 0, 0), [120, 10, 20]),
        ((2000, 0, 0), [1700, 100, 200]),
        ((18, 2, 0), [15, 0, 5]),
        ((15, 0, 5), [10, 5, 5]),
        ((100, 0, 3), [90, 10, 3]),
        ((20, 7, 3), [20, 7, 3]),
    ],
)
def test_how_many_are_held_back(marked, sizes):
    usable = recordings(*marked)
    train, dev, test = parts(usable)
    assert list(map(len, (train, dev, test))) == sizes
    assert len(train | dev | test) == len(usable)
    assert all(usable[number].row.split == "train" for number in train)
    assert {u.row.number for u in usable if u.row.split == "test"} in (set(), test)


@given(st.integers(20, 170), st.integers(0, 99))
def test_takes_stay_whole_and_the_order_of_rows_does_not_matter(count, seed):
    usable = recordings(count, microphones=2)
    found = parts(usable, seed)
    assert all(number ^ 1 in part for part in found for number in part)
    assert parts(random.Random(seed).sample(usable, len(usable)), seed) == found
    assert {usable[number].row.text for number in found[2]} == {"a", "a b c"}


def test_the_seed_changes_what_is_held_back():
    assert parts(recordings(40), 0) != parts(recordings(40), 1)


@pytest.mark.parametrize(
    ("usable", "message"),
    [
        (recordings(19), r"m.csv has too few usable utterances: 19, .* Record 1 more\.$"),
        (recordings(12, microphones=2), "Record 8 more. Rows with the same take count as one"),
        (recordings(14, 0, 6), "too few utterances to train on: 9"),
        (recordings(0, 0, 20), "too few utterances to train on: 0"),
    ],
)
def test_too_few_are_refused(usable, message):
    with pytest.raises(InputError, match=message):
        parts(usable)


def test_lost_test_rows_are_not_replaced_in_silence():
    every = recordings(25, 0, 2)
    with pytest.raises(InputError, match="no usable test rows"):
        held_back.split(every[:25], [u.row for u in every], 0)


def test_similar_ids_are_one_patient_unless_marked():
    row = recordings(1)[0].row
    rows = [replace(row, speaker="P01"), replace(row, speaker="p1")]
    assert held_back.is_one_patient(rows)
    assert {row.speaker for row in held_back.as_one_patient(rows)} == {"P01"}
    assert not held_back.is_one_patient([rows[0], replace(rows[1], different_person=True)])


@pytest.mark.parametrize(("count", "sizes"), [(15, [7]), (39, [19]), (40, [10, 20])])
def test_the_smaller_sets_are_nested(count, sizes):
    sets = [{u.row.number for u in own} for own in held_back.smaller_sets(recordings(count), 0)]
    assert (list(map(len, sets)), sets[0] <= sets[-1]) == (sizes, True)


def chosen(start, course):
    rounds = iter([(number, Standing(*now)) for number, now in enumerate(course, 1)])
    choice = choose((0, Standing(*start)), rounds, 2)
    assert choice.model == choice.round
    return choice.round, choice.stopped, len(course) - len(list(rounds))


@pytest.mark.parametrize(
    ("course", "expected"),
    [
        ([(9, 4), (9, 3), (9, 2), (9, 1.5), (3, 1)], (5, "limit", 5)),  # only the loss shows it
        ([(20, 9), (15, 8), (12, 7), (5, 3)], (4, "limit", 4)),  # worse before it is better
        ([(8, 1), (5, 2), (2, 3), (2, 4), (2, 5), (0, 0)], (3, "no gain", 5)),  # overconfident
        ([(6, 1), (5, 2), (5, 3), (5, 4)], (1, "no gain", 4)),  # one word is chance
        ([(10, 3), (10, 2), (10, 2), (10, 2)], (0, "no gain", 4)),
        ([(9, 6), (9, 7), (9, 8), (0, 0)], (0, "no gain", 3)),
    ],
)
def test_which_round_is_kept_and_how_many_are_trained(course, expected):
    assert chosen((9, 5), course) == expected


STANDINGS = st.tuples(st.integers(0, 12), st.floats(0, 9))


@given(STANDINGS, st.lists(STANDINGS, min_size=1, max_size=8))
def test_the_kept_round_beats_the_start_and_is_near_the_best(start, course):
    best, _, trained = chosen(start, course)
    assert trained >= min(3, len(course))
    if best:
        assert course[best - 1] < start
        assert course[best - 1][0] <= min(course[:trained])[0] + NEAR_TIE
    else:
        assert min(course[:trained]) >= start


def test_phrases_are_whole_texts_and_longer_words_after_the_users_own():
    spec = DecoderSpec(kind="beam", vocabulary=("Baclofen",))
    texts = ["Call Anna.", "call the nurse", "my baclofen", "no", "", "ah " * 99]
    found = [entry.lower() for entry in with_phrases(spec, texts, ENGLISH).vocabulary]
    assert found[:2] == ["baclofen", "call"]
    assert found[2:] == ["anna", "call anna", "call the nurse", "my baclofen", "no", "nurse"]
