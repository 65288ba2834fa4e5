import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from fcpfl_app import load
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.recognition import pauses
from fcpfl_app.recognition.words import words_of
from fcpfl_app.speech.decoding import Hypothesis
from fcpfl_app.speech.voice_activity import FRAME, speech_probabilities
from tests.builders import RATE, silence, sing

pytestmark = pytest.mark.silero
RANDOM, TIME = np.random.default_rng(0), np.arange(2 * RATE) / RATE
NOISES = {
    "silence": 0 * TIME,
    "hiss": RANDOM.normal(0, 0.05, len(TIME)),
    "hum": 0.1 * np.sin(2 * np.pi * 50 * TIME) + 0.05 * np.sin(2 * np.pi * 150 * TIME),
    "bursts": RANDOM.normal(0, 0.1, len(TIME)) * (np.sin(7 * TIME) > 0.6),
    "knocks": lfilter([1], [1, -0.9], 0.5 * (RANDOM.random(len(TIME)) < 3e-4)),
}
REFERENCE = """
import sys, numpy, silero_vad, torch
wave = torch.tensor(numpy.load(sys.argv[1]))
numpy.save(sys.argv[1], silero_vad.load_silero_vad().audio_forward(wave, 16000)[0].numpy())
"""


@pytest.fixture(scope="module")
def sentences(real_data):
    rows = read_manifest(real_data / "accented/small.csv")[:24]
    return [audio.read(row.audio, row.start, row.end) for row in rows]


def test_the_detector_is_sileros(sentences, tmp_path):
    """In another process, since importing that package sets torch's threads."""
    np.save(path := tmp_path / "a.npy", wave := np.concatenate(sentences[:2]))
    subprocess.run([sys.executable, "-c", REFERENCE, path], check=True)
    assert np.ptp(expected := np.load(path)) > 0.9
    assert np.allclose(speech_probabilities(wave), expected, atol=1e-3)


@pytest.mark.parametrize("gain", [1, 0.02])
def test_joined_sentences_are_cut_in_pauses_and_none_is_lost(sentences, gain):
    gaps = [RANDOM.normal(0, 1e-3, RATE * (40 if n == 9 else 1)) for n in range(len(sentences))]
    parts = [part for pair in zip(sentences, gaps, strict=True) for part in pair]
    wave, edges = gain * np.concatenate(parts).astype("f"), np.cumsum([0, *map(len, parts)])
    pieces = list(pauses.at_pauses([wave]))
    in_blocks = list(pauses.at_pauses(np.array_split(wave, 301)))
    assert [(p.start, len(p.wave)) for p in in_blocks] == [(p.start, len(p.wave)) for p in pieces]
    kept = np.zeros(len(wave), int)
    for piece in pieces:
        own = slice(piece.start, piece.start + len(piece.wave))
        assert np.array_equal(piece.wave, wave[own])
        assert len(piece.wave) <= pauses.JOINED_SECONDS * RATE
        for cut in (own.start, own.stop):
            assert wave[max(0, cut - 1600) : cut + 1600].std() < 0.25 * wave.std()
        kept[own] += 1
    assert kept.max() == 1
    assert (wave**2)[kept == 1].sum() > 0.995 * (wave**2).sum()
    assert not kept[edges[19] + 2 * RATE : edges[20] - 2 * RATE].any()


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 2000)), min_size=1, max_size=8))
def test_stretches_hold_the_speech_in_order_and_fit_whispers_window(runs):
    chances = np.concatenate([np.full(2 * count, 0.9 * voiced) for voiced, count in runs])
    found, covered = pauses.stretches(chances), np.zeros(len(chances), int)
    for first, after in found:
        assert 0 < (after - first) * FRAME / RATE <= 30 - 2 * pauses.MARGIN_SECONDS
        covered[first:after] += 1
    assert found == sorted(found) and covered.max() <= 1 and covered[chances > 0].all()


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet", "whisper"])
def test_noise_gives_no_words(tiny_models, family):
    model, deaf = (load(tiny_models[family], decoder="greedy", vad=vad) for vad in (None, False))
    assert any(deaf.transcribe(noise, RATE).text for noise in NOISES.values())
    for name, noise in NOISES.items():
        heard = model.transcribe(noise, RATE)
        assert (heard.text, heard.words, heard.has_speech) == ("", (), False), name
        assert heard.segments[-1].end == 2


def test_a_words_time_is_where_it_was_sung(plain):
    wave = np.concatenate([silence(0.3), sing("AB CD EA", np.random.default_rng(0), 0.4, accent=2)])
    heard = load(plain.folder / "model", vad=False).transcribe(wave, RATE)
    assert [word.text for word in heard.words] == heard.text.split()
    middles = [(word.start + word.end) / 2 for word in heard.words]
    assert middles == pytest.approx([0.5, 1.1, 1.7], abs=0.12)
    assert all(0 < word.confidence <= 1 for word in heard.words)


WORDS = st.lists(st.sampled_from(["a", "b", "c d", "", "$5"]), min_size=1, max_size=6)


@given(WORDS, WORDS, st.booleans())
def test_every_word_of_the_text_gets_a_time_however_it_was_normalised(written, text, timed):
    times = [(n, n + 0.8) for n in range(len(written))] * timed
    heard = Hypothesis(" ".join(text), times, [(word, 0.5) for word in written])
    words = words_of(heard, str, 10, 15.5)
    assert [word.text for word in words] == heard.text.split()
    edges = [10, *(time for word in words for time in (word.start, word.end)), 15.5]
    assert edges == sorted(edges)
