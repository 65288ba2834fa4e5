import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from fcpfl_app.corpus import audio
from fcpfl_app.features import acoustic, recognised
from fcpfl_app.features.names import ACOUSTIC
from tests.builders import RATE, rows_of, silence, tone


def measured(*parts):
    wave = np.concatenate(parts)
    wave = wave + np.random.default_rng(0).normal(0, 3e-4, len(wave))
    return {name: values[0] for name, values in acoustic.measure(wave).items()}


def test_pauses_are_long_gaps_between_the_first_and_last_speech():
    speech = tone(150, 0.5)
    gaps = [1.0, 0.3, 0.08, 0.7, 1.5]  # the ends and the stop closure do not count
    found = measured(*[p for gap in gaps for p in (silence(gap), speech)][:-1])
    assert found["pause-count"] == 2
    assert found["pause-mean"] == pytest.approx(0.5, abs=0.02)
    assert found["pause-rate"] == pytest.approx(1.0 / 3.08, abs=0.02)


def test_voicing_is_periodicity_and_not_loudness():
    hiss = np.random.default_rng(1).normal(0, 0.2, RATE)
    assert measured(tone(120, 3), hiss)["voiced-rate"] == pytest.approx(0.75, abs=0.02)
    assert np.isnan(measured(hiss)["f0-std"])


def test_f0_spread_is_in_semitones():
    assert measured(tone(200, 2), tone(200 * 2 ** (4 / 12), 2))["f0-std"] == pytest.approx(
        2, abs=0.05
    )


def test_energy_is_in_decibels():
    found = measured(tone(200, 2, 0.5), tone(200, 2, 0.5 * 10 ** (-12 / 20)))
    assert found["energy-mean"] == pytest.approx(20 * np.log10(0.5 / np.sqrt(2)) - 6, abs=0.2)
    assert found["energy-std"] == pytest.approx(6, abs=0.2)


@given(st.floats(70, 550))
def test_pitch_of_a_harmonic_tone(hertz):
    wave = sum(tone(hertz * k, 0.2, 0.2 / k) for k in (1, 2, 3))
    assert acoustic.pitch(acoustic._frames(wave)[:10]) == pytest.approx(hertz, rel=0.01)


def test_mfccs_are_librosas():
    wave = np.random.default_rng(0).normal(0, 0.1, 4000) + tone(300, 0.25)
    mel = librosa.feature.melspectrogram(
        y=wave, sr=RATE, n_fft=400, hop_length=160, n_mels=40, center=False
    )
    expected = librosa.feature.mfcc(S=librosa.power_to_db(mel, top_db=None), n_mfcc=13).T
    assert acoustic.mfcc(sliding_window_view(wave, 400)[::160]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_pitch_agrees_with_pyin_on_real_speech(real_data):
    ours, theirs = [], []
    for row in rows_of(real_data / "accented/small.csv")[::40]:
        wave = audio.read(real_data / row["audio"])
        f0 = librosa.pyin(
            wave, fmin=60, fmax=600, sr=RATE, frame_length=666, hop_length=160, center=False
        )[0]
        theirs.append(f0)
        ours.append(acoustic.pitch(acoustic._frames(wave))[: len(f0)])
    ours, theirs = np.concatenate(ours), np.concatenate(theirs)
    both = ~np.isnan(ours + theirs)
    assert both.sum() > 0.9 * (~np.isnan(ours)).sum()
    assert both.sum() > 0.6 * (~np.isnan(theirs)).sum()
    assert np.mean(abs(ours[both] / theirs[both] - 1) < 0.06) > 0.9


@given(st.integers(1, 3000), st.sampled_from([0, 1e-6, 1]))
def test_any_clip_gives_every_feature(samples, level):
    wave = np.random.default_rng(samples).normal(0, level, samples).astype("f")
    found = acoustic.measure(wave)
    assert np.isfinite(acoustic.timbre(wave)).sum() == 12
    assert found.keys() == ACOUSTIC.keys()
    assert all(np.isfinite(values).all() for name, values in found.items() if name != "f0-std")


@pytest.mark.parametrize("decibels", [-60, -12, 6])
def test_no_gain_changes_timbre(decibels):
    wave = np.concatenate([tone(200, 0.5), silence(0.3), tone(330, 0.4)])
    wave = (wave + np.random.default_rng(0).normal(0, 1e-4, len(wave))).astype("f")
    scaled = wave * np.float32(10 ** (decibels / 20))
    assert acoustic.timbre(scaled) == pytest.approx(acoustic.timbre(wave), abs=1e-3)
    assert acoustic.timbre(tone(900, 0.5)) != pytest.approx(acoustic.timbre(wave), abs=1)


def test_leaving_pitch_out_changes_no_other_feature():
    wave = np.random.default_rng(0).normal(size=9000).astype("f")
    whole, quick = acoustic.measure(wave), acoustic.measure(wave, with_pitch=False)
    np.testing.assert_equal(quick, {k: v for k, v in whole.items() if k not in acoustic.PITCHED})


def test_rates_come_from_word_times():
    found = recognised.rates([(1.0, 1.2), (1.5, 1.7), (1.75, 3.0)])
    assert (found["word-rate"], found["speech-rate-variance"]) == (1.5, np.var([2, 4]))
    assert np.isnan(list(recognised.rates([]).values())).all()


def test_chardiv_is_sorted_shares():
    assert recognised.chardiv([0, 2, 2, 2], 3)["chardiv"].tolist() == [0.75, 0.25, 0]
