import tracemalloc

import numpy as np
import pytest
import soundfile

from fcpfl_app.corpus import audio
from fcpfl_app.corpus.audio.source import AudioError
from tests.corpus.sounds import convert, needs_ffmpeg, record, sine

RATE = 16_000


def sweep(seconds, rate=RATE):
    """Its pitch rises, so that a part from the wrong time does not match."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * (200 + 20 * time) * time)


def distortion(found, expected):
    assert len(found) == len(expected)
    return np.abs(found - expected)[200:-200].max()


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "tolerance"),
    [
        ("a.wav", "PCM_U8", 8000, 1, 0.02),
        ("a.wav", "ULAW", 8000, 1, 0.02),
        ("a.WAV", "PCM_16", 44100, 2, 0.002),
        ("a.wav", "PCM_24", 96000, 6, 0.002),
        ("a.wav", "DOUBLE", 11025, 1, 0.002),
        ("a.flac", "PCM_24", 48000, 2, 0.002),
        ("a.nist", "PCM_16", 16000, 1, 0.002),
        ("a.mp3", "MPEG_LAYER_III", 44100, 2, 0.03),
        ("a.ogg", "VORBIS", 22050, 1, 0.03),
        ("a.ogg", "OPUS", 48000, 1, 0.03),
    ],
)
def test_any_format_becomes_16_khz_mono(tmp_path, name, subtype, rate, channels, tolerance):
    soundfile.write(tmp_path / name, np.tile(sweep(3, rate)[:, None], channels), rate, subtype)
    assert distortion(audio.read(tmp_path / name, 1.0, 2.6), sweep(3)[16000:41600]) < tolerance
    whole = audio.read(tmp_path / name)
    assert len(whole) / RATE == pytest.approx(3, abs=0.02)  # FFmpeg can keep an encoder's padding
    assert distortion(whole[800:48000], sweep(3)[800:]) < 2 * tolerance


def test_an_mp3_read_in_blocks_is_the_mp3_read_at_once(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 20 * RATE)
    soundfile.write(tmp_path / "a.mp3", noise, RATE, compression_level=0.8, bitrate_mode="CONSTANT")
    whole = soundfile.read(tmp_path / "a.mp3", dtype="float32")[0]
    assert np.allclose(audio.read(tmp_path / "a.mp3"), whole, atol=1e-5)
    assert np.allclose(audio.read(tmp_path / "a.mp3", 17, 18), whole[272000:288000], atol=1e-5)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["phone -i.m4a", "browser.webm"])
def test_what_phones_record_is_read_with_no_program_installed(tmp_path, monkeypatch, name):
    soundfile.write(tmp_path / "a.wav", np.tile(sweep(4, 48000)[:, None], 2), 48000)
    path = convert(tmp_path / "a.wav", tmp_path / name)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert audio.duration(path) == pytest.approx(4, abs=0.03)
    assert distortion(audio.read(path, 2.5, 3.5), sweep(4)[40000:56000]) < 0.03


@needs_ffmpeg
@pytest.mark.parametrize("options", [["-q:a", "5"], ["-metadata", "comment=" + "x" * 60_000]])
def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(tmp_path, options):
    loud_then_quiet = np.append(np.random.default_rng(0).normal(0, 0.2, RATE), sine(200, 5))
    soundfile.write(tmp_path / "a.wav", loud_then_quiet, RATE)
    path = convert(tmp_path / "a.wav", tmp_path / "a.mp3", "-write_xing", "0", *options)
    assert abs(soundfile.info(path).duration - 6) > 1
    assert len(audio.read(path)) / RATE == pytest.approx(6, abs=0.2)


def test_segments_are_joined_and_only_they_count_against_the_limit(tmp_path):
    soundfile.write(tmp_path / "a.wav", wave := sweep(10), RATE, "FLOAT")
    parts = [(1.0, 2.0), (8.0, 8.5)]
    expected = np.concatenate([wave[16000:32000], wave[128000:136000]])
    assert np.allclose(audio.joined(tmp_path / "a.wav", parts, 1.5), expected)
    with pytest.raises(AudioError, match=r"1.5 s in one row, and the limit is 1.4 s"):
        audio.joined(tmp_path / "a.wav", parts, 1.4)


def test_a_scan_holds_only_a_block_of_a_long_recording(tmp_path):
    record(tmp_path / "a.wav", 600, rate=8000)
    tracemalloc.start()
    scan = audio.scan(tmp_path / "a.wav", [(None, None)], 3600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scan.samples == 600 * RATE
    assert peak < 4 * scan.samples / 3


def test_a_long_recording_is_cut_in_its_pauses_and_nothing_is_lost(tmp_path):
    wave = np.tile(np.concatenate([sine(200, 2.7), np.zeros(9600)]), 30)
    soundfile.write(tmp_path / "a.wav", wave, RATE, "FLOAT")
    pieces = list(audio.cut(audio.blocks(tmp_path / "a.wav", [(None, None)])))
    assert np.allclose(np.concatenate(pieces), wave, atol=1e-6)
    assert all(4 * RATE <= len(piece) <= 16 * RATE for piece in pieces)
    assert all(not piece[-1600:].any() for piece in pieces)
