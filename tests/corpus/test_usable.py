import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.presets import PRESETS
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.corpus.usable import check_rows
from fcpfl_app.recognition.usable import ENGLISH, ENGLISH_NAMES, usable_rows
from fcpfl_app.speech import families
from fcpfl_app.speech.stock import WAV2VEC2
from tests.corpus.sounds import record, sine


def row(audio, number=2, text="A", split="train", **more):
    return Row(audio.with_name("m.csv"), number, audio, "s", text, split=split, **more)


def verdicts(rows, cache=None):
    return {e.row.number: e.reason for e in usable_rows(rows, cache, ENGLISH).excluded}


@pytest.mark.parametrize(
    ("wave", "end", "reason", "message"),
    [
        (None, None, "missing", "does not exist"),
        (b"not audio", None, "corrupt", "not readable audio"),
        (b"", None, "corrupt", "not readable audio"),
        (np.zeros(0), None, "corrupt", "holds no audio"),
        (np.zeros(9) + np.nan, None, "corrupt", "not numbers"),
        (sine(200, 1, 8000), 900, "bad times", r"lasts 1.00 s.*in seconds"),
        (sine(200, 61, 8000), None, "too long", "limit is 60 s"),
        (np.zeros(8000), None, "silent", "is silent"),
        (np.zeros(8000) + 0.2, None, "silent", "is silent"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("cached", [False, True])
def test_unusable_audio_is_named_with_its_row(tmp_path, wave, end, reason, message, cached):
    if isinstance(wave, bytes):
        (tmp_path / "a.wav").write_bytes(wave)
    elif wave is not None:
        soundfile.write(tmp_path / "a.wav", wave, 8000, "FLOAT")
    cache = Cache(tmp_path, 1) if cached else None
    found = usable_rows([row(tmp_path / "a.wav", end=end)], cache, ENGLISH)
    assert found.counts == {reason: 1}
    with pytest.raises(InputError, match=rf"m.csv, row 2: .*a.wav.*{message}.*1 of 1 rows"):
        found.or_refuse()


def test_text_keeps_a_row_from_training_and_not_from_scoring(tmp_path):
    texts = ["...", "我", "fine"]
    for split, expected in [("train", {0: "no text", 1: "outside the alphabet"}), ("test", {})]:
        rows = [
            row(record(tmp_path / f"{n}.wav", hertz=200 + n), n, text, split)
            for n, text in enumerate(texts)
        ]
        assert verdicts(rows) == expected


def test_a_text_with_more_symbols_than_frames_is_excluded(tmp_path):
    path = record(tmp_path / "a.wav", 0.11)  # five frames
    assert verdicts([row(path, text="WORLD")]) == {}
    assert verdicts([row(path, text="HELLO")]) == {2: "too short for its text"}  # L, blank, L


@pytest.mark.parametrize("cached", [False, True])
def test_copies_are_found_by_their_samples_and_training_keeps_its_own(tmp_path, cached):
    samples = (sine(200, 1) * 32767).astype("int16")
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    soundfile.write(tmp_path / "b.flac", np.tile(samples[:, None], 2), 16_000)
    soundfile.write(tmp_path / "c.wav", np.append(0 * samples, samples), 16_000)
    rows = [
        row(tmp_path / "a.wav", 2, split="test"),
        row(tmp_path / "a.wav", 3, text=""),
        row(tmp_path / "b.flac", 4),
        row(tmp_path / "c.wav", 5, start=1.0),
        row(tmp_path / "c.wav", 6),
    ]
    cache = Cache(tmp_path, 1) if cached else None
    for _ in range(2):
        assert verdicts(rows, cache) == {2: "in two splits", 3: "no text", 5: "duplicate"}


def test_a_take_given_in_two_splits_is_kept_for_training_only(tmp_path):
    head, array, other = (record(tmp_path / f"{n}.wav", hertz=n) for n in (200, 201, 202))
    rows = [
        row(head, 2, split="test", take="1"),
        row(array, 3, take="1"),
        replace(row(other, 4, split="test", take="1"), speaker="another"),
    ]
    assert verdicts(rows) == {2: "in two splits"}


def test_the_cache_does_not_hide_a_lower_limit(tmp_path):
    rows, cache = [row(record(tmp_path / "a.wav", 2))], Cache(tmp_path, 1)
    assert check_rows(rows, cache, 3, lambda _: None).counts == {}
    assert check_rows(rows, cache, 1, lambda _: None).counts == {"too long": 1}


def test_a_clip_is_known_by_content_and_not_by_name(tmp_path):
    for seconds in (1, 2):
        rows = [row(record(tmp_path / "a.wav", seconds, rate=44100))]
        (found,) = usable_rows(rows, Cache(tmp_path, 1), ENGLISH).usable
        assert found.clip.seconds == seconds
        assert found.clip.samples == len(found.clip.read())
        assert re.fullmatch("[0-9a-f]{64}/None/None", found.clip.key)


def test_the_fingerprint_covers_label_segments_and_take(tmp_path):
    plain = row(record(tmp_path / "a.wav"))
    changes = [{}, {"label": "ad"}, {"take": "1"}]
    changes += [{"segments": ((0.0, end),)} for end in (0.5, 0.6)]
    found = [usable_rows([replace(plain, **c)], None, ENGLISH).usable for c in changes]
    assert len({fingerprint(utterances, "") for utterances in found}) == len(changes)
    assert len({utterances[0].clip.key for utterances in found}) == 3


def test_the_built_in_description_names_the_default_backbones():
    assert (WAV2VEC2, PRESETS["paper"]["backbone"]) == ENGLISH_NAMES


def test_the_built_in_description_is_the_default_backbones(real_data):
    real = families.find(ENGLISH_NAMES[0])
    assert real.alphabet == ENGLISH.alphabet
    assert all(real.frames(n) == ENGLISH.frames(n) for n in range(0, 20_000, 37))
