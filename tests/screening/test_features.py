import importlib.util

import numpy as np
import opensmile
import pytest
import soundfile
import torch
import transformers

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.screening import augmentation, extraction, rhythm
from fcpfl_app.screening.usable import unmeasurable
from fcpfl_app.speech import families
from tests.builders import RATE, silence
from tests.screening.builders import buzz, speak


def measured(wave):
    return dict(zip(rhythm.NAMES, rhythm.measure(wave), strict=True))


@pytest.mark.parametrize(
    ("runs", "pauses", "hertz", "syllable"),
    [
        ([5, 3, 8], [0.5, 1.4], 110, 0.2),
        ([12], [], 220, 0.16),
        ([2, 2, 4, 1], [0.4, 2, 1.2], 300, 0.3),
    ],
)
def test_rhythm_recovers_constructed_syllables_and_pauses(runs, pauses, hertz, syllable):
    found, count, lengths = measured(speak(runs, pauses, hertz, syllable)), sum(runs), pauses or [0]
    phonation, quiet = count * syllable, sum(pauses)
    counts = {"syllables": count, "pauses": len(pauses), "long-pauses": sum(p > 1 for p in pauses)}
    assert {name: found.pop(name) for name in counts} == counts
    assert found == pytest.approx(
        {
            "duration": phonation + quiet,
            "phonation-time": phonation,
            "pause-time": quiet,
            "speech-rate": count / (phonation + quiet),
            "articulation-rate": 1 / syllable,
            "syllable-duration": syllable,
            "syllables-per-run": count / len(runs),
            "pauses-per-minute": 60 * len(pauses) / (phonation + quiet),
            "pause-share": quiet / (phonation + quiet),
            "pause-mean": np.mean(lengths),
            "pause-median": np.median(lengths),
            "pause-std": np.std(lengths),
            "pause-max": max(lengths),
        },
        rel=0.04,
    )


def test_a_short_gap_is_no_pause_and_a_hiss_is_no_syllable():
    hiss = np.random.default_rng(0).normal(0, 0.1, 3200).astype("f") * np.hanning(3200)
    found = measured(np.concatenate([speak([3, 3], [0.2]), hiss, silence(0.3)]))
    assert (found["syllables"], found["pauses"]) == (6, 1)


def test_egemaps_is_opensmiles_whatever_the_samples_scale(tmp_path):
    wave, extractor = speak([4, 3], [0.5]), extraction.Extractor(None, extraction.Tools(), "cpu")
    integers = (wave * 32767).round().astype(np.int16)
    clean = integers / np.float32(32768)
    soundfile.write(tmp_path / "int.wav", integers, RATE)
    soundfile.write(tmp_path / "loud.wav", clean * 32, RATE, "FLOAT")
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    expected = smile.process_signal(extraction.normalised(clean), RATE).to_numpy()[0]
    for samples in (integers, audio.read(tmp_path / "int.wav"), audio.read(tmp_path / "loud.wav")):
        found = extractor.vector(Clip.of(samples), "combined")
        assert found[:88] == pytest.approx(expected)
    assert len(found) == len(set(extraction.column_names("combined", 104))) == 104


def test_an_embedding_is_the_mean_of_a_plain_forward_pass(tiny):
    wave, extractor = (
        speak([4], []),
        extraction.Extractor(None, extraction.Tools(families.find(str(tiny))), "cpu"),
    )
    network = transformers.AutoModel.from_pretrained(tiny).eval()
    expected = network(torch.tensor((wave - wave.mean()) / wave.std())[None]).last_hidden_state
    found = extractor.vector(Clip.of(wave), "wav2vec")
    assert found == pytest.approx(expected[0].mean(0).detach().numpy(), abs=1e-3)


@pytest.mark.xdist_group("librosa")  # it takes a minute to compile in each worker
def test_augmentation_is_seeded_and_within_the_papers_ranges():
    wave = buzz(200, 1)
    copies = [augmentation.augment(wave, seed) for seed in range(12)]
    assert (copies[3] == augmentation.augment(wave, 3)).all()
    pitches = np.array([abs(np.fft.rfft(copy)).argmax() * RATE / len(copy) for copy in copies])
    rates = np.array([len(wave) / len(copy) for copy in copies])
    assert 1 < abs(12 * np.log2(pitches / 200)).max() < 4.1
    assert 0.8 <= rates.min() < rates.max() <= 1.25


@pytest.mark.parametrize(
    ("wave", "reason"),
    [
        (buzz(150, 0.05), "too short"),
        (silence(2), "silent"),
        (np.random.default_rng(0).normal(0, 0.1, 3 * RATE).astype("f"), "no voice"),
    ],
    ids=["short", "silent", "noise"],
)
def test_what_cannot_be_measured_is_named(wave, reason):
    assert unmeasurable(Clip.of(wave), None)[0] == reason
    assert unmeasurable(Clip.of(buzz(150, 0.6)), None) is None


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"need opensmile.*pip install '.\[screening\]'.*GPL"):
        extraction.require(["combined"])
