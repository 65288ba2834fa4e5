"""Runs of release 96ebc13 resume, although some of their recordings are now read differently."""

import hashlib
import json

import numpy as np
import soundfile

from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.summary import fingerprint, sound_key
from fcpfl_app.recognition.usable import ENGLISH, usable_rows
from tests.corpus.sounds import record, sine, write


def released_key(path, start=None, end=None):
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}/{start}/{end}"


def released_fingerprint(*rows):
    content = [(key, "p", "a", "train", sorted(others.items())) for key, others in rows]
    return hashlib.sha256(json.dumps(["resume", content]).encode()).hexdigest()


def used(folder, header, *rows):
    lines = [f"speaker,text,split,{header}", *(f"p,a,train,{row}" for row in rows)]
    manifest = write(folder / "m.csv", "\n".join(lines))
    return usable_rows(read_manifest(manifest), None, ENGLISH).usable


def test_a_corrected_reading_keeps_the_runs_hash_but_not_the_cached_features(tmp_path):
    names = ("a.mp3", "b.ogg", "c.wav", "e.flac")
    mp3, ogg, wav, flac = (record(tmp_path / n, 3, 200 + 50 * i) for i, n in enumerate(names))
    soundfile.write(two := tmp_path / "d.wav", np.stack([sine(400, 1), sine(900, 1)], 1), 16_000)
    rows = ["a.mp3,,,", "b.ogg,,,", "c.wav,1,1.5,", "d.wav,,,right", "e.flac,,,"]
    found = used(tmp_path, "audio,start,duration,channel", *rows)
    keys = [released_key(*given) for given in ([mp3], [ogg], [wav, 1.0], [two], [flac])]
    cells = [dict(zip(("duration", "channel"), row.split(",")[2:], strict=True)) for row in rows]
    assert fingerprint(found, "resume") == released_fingerprint(*zip(keys, cells, strict=True))
    assert [u.clip.key in keys for u in found] == [False, False, False, False, True]


def test_sums_that_were_cached_for_all_the_rows_go_by_the_samples(tmp_path):
    record(tmp_path / "a.wav", 3)
    one, other = (used(tmp_path, "audio,start,duration", f"a.wav,1,{n}") for n in (1, 2))
    assert sound_key(one) != sound_key(other)


def test_a_recording_that_the_release_refused_can_be_moved_aside_to_resume(tmp_path):
    good, unsized = record(tmp_path / "a.wav"), record(tmp_path / "b.wav", hertz=300)
    unsized.write_bytes((raw := unsized.read_bytes())[:40] + bytes(4) + raw[44:])
    stored = released_fingerprint((released_key(good), {}))
    assert fingerprint(used(tmp_path, "audio", "a.wav", "b.wav"), "resume") != stored
    unsized.rename(tmp_path / "aside.wav")
    assert fingerprint(used(tmp_path, "audio", "a.wav", "b.wav"), "resume") == stored
