import numpy as np
import pytest
import soundfile

from fcpfl_app.cache import Cache
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.clips import open_rows
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.errors import InputError
from tests.builders import RATE, silence, tone, write_manifest


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2)])
def test_a_segment_at_any_rate_becomes_16_khz_mono(tmp_path, rate, channels):
    wave = 0.3 * np.sin(2 * np.pi * 203 * np.arange(3 * rate) / rate)
    soundfile.write(tmp_path / "a.wav", np.tile(wave[:, None], channels), rate)
    found = audio.read(tmp_path / "a.wav", 0.5, 2.0)
    assert found[100:-100] == pytest.approx(tone(203, 3)[8100:31900], abs=2e-3)


def test_a_long_recording_is_cut_in_its_pauses_and_nothing_is_lost(tmp_path):
    wave = np.tile(np.concatenate([tone(200, 2.7), silence(0.6)]), 30)
    soundfile.write(tmp_path / "a.wav", wave, RATE, "FLOAT")
    pieces = list(audio.pieces(tmp_path / "a.wav"))
    assert np.allclose(np.concatenate(pieces), wave, atol=1e-6)
    assert all(4 * RATE <= len(piece) <= 16 * RATE for piece in pieces)
    assert all(not piece[-1600:].any() for piece in pieces)


@pytest.mark.parametrize(
    ("wave", "end", "message"),
    [
        (None, "", "does not exist"),
        (b"not audio", "", "not readable audio"),
        (silence(0), "", "holds no audio"),
        (silence(1) + np.nan, "", "not numbers"),
        (silence(1), "900", r"lasts 1.00 s.*in seconds"),
        (silence(61), "", "limit is 60 s"),
    ],
    ids=range(6),
)
def test_unusable_audio_is_named_with_its_row(tmp_path, wave, end, message):
    if isinstance(wave, bytes):
        (tmp_path / "a.wav").write_bytes(wave)
    elif wave is not None:
        soundfile.write(tmp_path / "a.wav", wave, RATE, "FLOAT")
    cells = {"audio": "a.wav", "speaker": "s", "text": "A", "end": end}
    rows = read_manifest(write_manifest(tmp_path / "m.csv", [cells, cells]))
    with pytest.raises(InputError, match=rf"m.csv, row 2: .*a.wav.*{message}.*\(1\): 3"):
        open_rows(rows, Cache(tmp_path, 1))


def test_a_clip_is_known_by_content_and_not_by_name(tmp_path):
    manifest = write_manifest(tmp_path / "m.csv", [{"audio": "a.wav", "speaker": "s", "text": "A"}])
    for seconds in (1, 2):
        soundfile.write(tmp_path / "a.wav", tone(200, seconds), RATE)
        assert open_rows(read_manifest(manifest), Cache(tmp_path, 1))[0].clip.seconds == seconds
