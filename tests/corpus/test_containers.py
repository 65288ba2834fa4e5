"""Recordings as phones, cameras and recorders leave them. The ffmpeg program writes them."""

import socket
import struct
import subprocess

import numpy as np
import pytest

from fcpfl_app.corpus import audio
from fcpfl_app.corpus.audio import excerpt
from fcpfl_app.corpus.audio.source import AudioError
from tests.corpus.sounds import convert, needs_ffmpeg, pitch, record, scale

pytestmark = needs_ffmpeg
RATE = 16_000
PICTURE = "-f lavfi -i color=size=32x32:rate=25:duration={} "
KINDS = {
    "a.wav": "",
    "a.aiff": "",
    "a.au": "",
    "a.caf": "-c:a alac",
    "a.w64": "",
    "a.flac": "",
    "a.wv": "",
    "a.mp3": "",
    "a.mp2": "",
    "a.aac": "",
    "a.m4a": "",
    "a.ac3": "",
    "a.ogg": "-c:a libvorbis",
    "a.opus": "",
    "a.spx": "-ar 16000",
    "a.webm": "",
    "a.wma": "",
    "gsm.wav": "-ar 8000 -c:a gsm_ms",
    "adpcm.wav": "-ar 8000 -c:a adpcm_ima_wav",
    "g726.wav": "-ar 8000 -c:a g726",
    "mp3.wav": "-c:a libmp3lame",
    "a.gsm": "-ar 8000",
    "a.g722": "-ar 16000",
    "a.ul": "-ar 8000 -f mulaw",
    **{f"a.{video}": PICTURE for video in ("mp4", "mov", "mkv", "avi", "wmv", "mpg", "ts")},
    "a.flv": PICTURE + "-c:a aac",
    "a.mts": PICTURE + "-c:a ac3",
}


def encoded(folder, name, seconds=4, first=300, options=None):
    options = KINDS[name] if options is None else options
    source = scale(folder / "scale.tmp.wav", seconds, first)
    return convert(source, folder / name, "-y", *options.format(seconds).split())


def piped(folder, kind, *options):
    """A program that writes to a pipe cannot go back to state the length."""
    command = ["ffmpeg", "-v", "error", "-i", scale(folder / "s.wav", 4), *options, "-f", kind, "-"]
    (folder / f"a.{kind}").write_bytes(subprocess.check_output(command))
    return folder / f"a.{kind}"


def pitches(path):
    """In the middle of each second, which is read as a row of its own."""
    seconds = range(round(audio.duration(path)))
    return [pitch(audio.read(path, second + 0.3, second + 0.7)) for second in seconds]


def notes(count, first=300):
    return list(range(first, first + 100 * count, 100))


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_is_read_whole_and_in_parts(tmp_path, name):
    path = encoded(tmp_path, name, 6)
    assert len(audio.read(path)) / RATE == pytest.approx(6, abs=0.15)  # with padding
    assert pitches(path) == notes(6)


@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.ogg", "a.webm", "a.wma", "a.wv", "a.mov"])
def test_a_part_holds_the_samples_that_the_whole_has_there(tmp_path, name):
    path = encoded(tmp_path, name, 12, options=f"{KINDS[name]} -ar 16000")
    whole = audio.read(path)
    for first in np.random.default_rng(0).integers(0, 11 * RATE, 6):
        part = audio.read(path, first / RATE, first / RATE + 0.5)
        assert np.abs(part - whole[first : first + RATE // 2])[50:-50].max() < 0.01


@pytest.mark.parametrize(
    "name",
    [
        *("a.mp3", "a.aac", "a.ogg", "a.opus", "a.flac", "a.wav", "a.aiff"),
        *("a.webm", "a.m4a", "a.wma", "a.ts", "a.au", "a.caf", "a.w64"),
    ],
)
def test_files_that_were_joined_end_to_end_are_read_to_the_last(tmp_path, name):
    members = [encoded(tmp_path, name, 3, first).read_bytes() for first in (300, 600)]
    (tmp_path / name).write_bytes(b"".join(members))
    assert len(audio.read(tmp_path / name)) / RATE == pytest.approx(6, abs=0.15)
    assert pitches(tmp_path / name) == notes(6)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.wav"])
def test_joined_files_may_differ_in_rate_and_channels(tmp_path, name):
    one = encoded(tmp_path, name, 3, 300, "-ar 44100 -ac 2").read_bytes()
    other = encoded(tmp_path, name, 3, 600, "-ar 22050").read_bytes()
    (tmp_path / name).write_bytes(one + other)
    assert pitches(tmp_path / name) == notes(6)


@pytest.mark.parametrize("kind", ["flac", "wav", "aiff", "au", "w64", "mp3", "webm", "asf", "ogg"])
def test_a_file_of_unknown_length_is_read_to_its_end(tmp_path, kind):
    path = piped(tmp_path, kind)
    assert pitches(path) == notes(4)
    assert not audio.scan(path, [(None, None)], 60).doubts.cut_short


@pytest.mark.parametrize("stated", [0, 48_000])
def test_a_wav_whose_recorder_did_not_write_the_final_size(tmp_path, stated):
    raw = bytearray(scale(tmp_path / "a.wav", 4).read_bytes())
    raw[4:8], raw[40:44] = struct.pack("<I", 36 + stated), struct.pack("<I", stated)
    (tmp_path / "a.wav").write_bytes(raw)
    assert audio.duration(tmp_path / "a.wav") == 4
    assert pitches(tmp_path / "a.wav") == notes(4)


@pytest.mark.parametrize(
    "tail",
    [
        b"LIST" + struct.pack("<I", 4000) + b"x" * 4000,
        bytes(6) + b"LIST" + struct.pack("<I", 4000) + b"x" * 4000,
        b"<?xml" + b"x" * 4000,
        bytes(4000),
    ],
    ids=["chunk", "padded chunk", "xml", "padding"],
)
def test_what_follows_a_wavs_audio_is_not_sound(tmp_path, tail):
    path = scale(tmp_path / "a.wav", 2)
    path.write_bytes(path.read_bytes() + tail)
    assert audio.duration(path) == 2


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.aac", "a.ogg", "a.m4a"])
def test_a_tag_in_front_is_passed_over(tmp_path, name):
    path = encoded(tmp_path, name)
    plain = audio.read(path)
    cover = np.random.default_rng(0).bytes(2**14)
    path.write_bytes(b"ID3\x03\x00\x00\x00\x01\x00\x00" + cover + path.read_bytes())
    assert np.array_equal(audio.read(path), plain)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.ts", "a.flv", "a.wmv"])
def test_times_count_from_the_picture_when_the_sound_starts_late(tmp_path, name):
    sound = ["-itsoffset", "1", "-i", scale(tmp_path / "s.wav", 4), "-c:a", "aac"]
    command = ["ffmpeg", "-v", "error", *PICTURE.format(5).split(), *sound, tmp_path / name]
    subprocess.run(command, check=True)
    assert pitches(tmp_path / name) == [0, *notes(4)]


@pytest.mark.parametrize("name", ["a.webm", "a.mkv", "a.m4a", "a.ts", "a.wma"])
def test_a_gap_in_the_sound_is_silence_and_later_times_keep_their_meaning(tmp_path, name):
    path = encoded(tmp_path, name, 6, options="-af aselect=not(between(t\\,2\\,4))")
    found = pitches(path)
    assert found[:2] + found[4:] == [300, 400, 700, 800]
    assert found[3] == 0


@pytest.mark.parametrize(
    "name", ["a.wav", "a.aiff", "a.au", "a.flac", "a.mp3", "a.m4a", "a.webm", "a.wma", "a.wv"]
)
def test_a_file_that_was_cut_short_is_reported(tmp_path, name):
    options = "-movflags faststart" if name == "a.m4a" else None
    raw = encoded(tmp_path, name, 10, options=options).read_bytes()
    (tmp_path / name).write_bytes(raw[: len(raw) // 2])
    with pytest.raises(AudioError, match="breaks off") as caught:
        audio.read(tmp_path / name)
    assert caught.value.fault == "corrupt"
    assert pitch(audio.read(tmp_path / name, 1.3, 1.7)) == 400
    with pytest.raises(AudioError, match="breaks off"):
        audio.read(tmp_path / name, 8, 9)


@pytest.mark.parametrize(("name", "options"), [("a.w64", ""), ("a.wav", "-rf64 always")])
def test_a_64_bit_wav_that_was_cut_short_is_reported(tmp_path, name, options):
    raw = encoded(tmp_path, name, options=options).read_bytes()
    (tmp_path / name).write_bytes(raw[: len(raw) // 2])
    with pytest.raises(AudioError, match="breaks off"):
        audio.read(tmp_path / name)


def test_subtitles_that_outlast_the_sound_do_not_make_it_cut_short(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:09,000\nyes\n")
    path = convert(scale(tmp_path / "s.wav", 2), tmp_path / "a.mkv", "-i", tmp_path / "a.srt")
    assert pitches(path) == notes(2)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
def test_a_file_that_lacks_only_its_last_moment_is_used_but_doubted(tmp_path, name):
    raw = encoded(tmp_path, name, 10).read_bytes()
    assert not audio.scan(tmp_path / name, [(None, None)], 60).doubts.cut_short
    (tmp_path / name).write_bytes(raw[: len(raw) * 94 // 100])
    assert audio.scan(tmp_path / name, [(None, None)], 60).doubts.cut_short


def test_the_track_that_a_player_starts_with_is_read(tmp_path):
    other = ["-i", scale(tmp_path / "other.wav", 2, 900), "-map", "0", "-map", "1"]
    default = ["-disposition:0", "0", "-disposition:1", "default"]
    path = convert(scale(tmp_path / "s.wav", 2), tmp_path / "a.mkv", *other, *default)
    assert pitches(path) == [900, 1000]
    assert audio.scan(path, [(None, None)], 60).doubts.tracks == 2


@pytest.mark.parametrize("name", ["a.webm", "a.wma", "a.mp3", "a.m4a", "a.ogg", "piped"])
def test_a_late_row_reads_no_more_of_a_long_file_than_an_early_one(tmp_path, monkeypatch, name):
    noise = [
        "-v",
        "error",
        "-f",
        "lavfi",
        "-i",
        "anoisesrc=duration=120:seed=1:r=16000",
        "-b:a",
        "96k",
    ]
    path = tmp_path / name
    if name == "piped":  # as a browser records, with no index
        quick = ["-compression_level", "0", "-f", "webm", "-"]
        path.write_bytes(subprocess.check_output(["ffmpeg", *noise, *quick]))
    else:
        quick = ["-compression_level", "0"] if name == "a.webm" else []
        subprocess.run(["ffmpeg", *noise, *quick, path], check=True)
    assert audio.duration(path) == pytest.approx(120, abs=0.3)
    counts, read = [], excerpt.Reader.readinto
    monkeypatch.setattr(
        excerpt.Reader, "readinto", lambda *args: counts.append(n := read(*args)) or n
    )
    costs = []
    for start in (10, 110):
        counts.clear()
        assert len(audio.read(path, start, start + 2)) == 2 * RATE
        costs.append(sum(counts))
    assert 0 < costs[1] < costs[0] + path.stat().st_size / 5
    assert costs[1] < path.stat().st_size / 2


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.wav"
        with pytest.raises(BlockingIOError):  # nobody has called
            server.accept()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.m4a", "ffconcat version 1.0\nfile other.wav\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n"),
        ("a.pls", "[playlist]\nFile1={url}\n"),
        ("a.wav", "{url}\n"),
    ],
)
@pytest.mark.parametrize("recognised", [True, False])
def test_a_playlist_is_never_followed(tmp_path, monkeypatch, listener, name, content, recognised):
    record(tmp_path / "other.wav")
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(content.format(url=listener))
    if not recognised:  # FFmpeg itself must refuse too
        monkeypatch.setattr(excerpt.Excerpt, "head", lambda _, size: b"")
    with pytest.raises(AudioError, match="is a playlist" if recognised else "not readable audio"):
        audio.read(tmp_path / name)


def test_a_url_is_refused(tmp_path, listener):
    with pytest.raises(AudioError, match="is a URL, and only local files are read"):
        audio.read(tmp_path / listener)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a", "a.opus", "a.webm", "a.wma"])
def test_a_damaged_file_gives_sound_or_a_refusal(tmp_path, name):
    raw, random = encoded(tmp_path, name, 3).read_bytes(), np.random.default_rng(0)
    outcomes = set()
    for trial in range(25):
        damaged = np.frombuffer(raw, np.uint8).copy()
        places = random.integers(0, 200 if trial % 2 else len(raw), 6)
        damaged[places] = random.integers(0, 256, 6)
        (tmp_path / f"{trial}{name}").write_bytes(damaged.tobytes())
        try:
            outcomes.add(bool(np.isfinite(audio.read(tmp_path / f"{trial}{name}")).all()))
        except AudioError as error:
            outcomes.add(f"{trial}{name}" in str(error))
    assert outcomes == {True}
