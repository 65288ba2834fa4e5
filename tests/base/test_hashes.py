import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fcpfl_app.base import hashes
from fcpfl_app.base.hashes import content_hash, stored_hashes

# Prints how many of the recordings it opened, then their hashes.
PROCESS = """
import sys
from pathlib import Path
from fcpfl_app.base.hashes import content_hash, stored_hashes

folder, opened = Path(sys.argv[1]), []
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
with stored_hashes(folder / "cache"):
    found = [content_hash(path) for path in sorted(folder.glob("*.wav"))]
print(sum(name.endswith(".wav") for name in opened), *found)
"""


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def later(monkeypatch):
    """An hour on, when no file counts as just written."""
    clock = SimpleNamespace(time_ns=lambda: time.time_ns() + 3600 * 10**9)
    monkeypatch.setattr(hashes, "time", clock)


@pytest.fixture
def reads(monkeypatch):
    found, digest = [], hashlib.file_digest

    def counted(file, algorithm):
        found.append(Path(file.name))
        return digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", counted)
    return found


def restarted(path):
    hashes._remembered.cache_clear()
    with stored_hashes(path.parent / "cache"):
        return content_hash(path)


def test_a_new_process_reads_none_of_4200_files_that_others_have_hashed(tmp_path):
    def start():
        command = [sys.executable, "-c", PROCESS, tmp_path]
        return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2])

    contents = [b"%04d" % n for n in range(4200)]
    for content in contents:
        (tmp_path / f"{content.decode()}.wav").write_bytes(content)
    time.sleep(2.1)
    together = [process.communicate()[0].decode().split() for process in [start(), start()]]
    afterwards = start().communicate()[0].decode().split()
    assert [found[1:] for found in (*together, afterwards)] == [list(map(sha256, contents))] * 3
    assert sum(int(found[0]) for found in together) >= 4200
    assert afterwards[0] == "0"


def test_a_node_that_restarts_reads_neither_audio_nor_backbone_again(
    study, later, reads, tmp_path, monkeypatch
):
    from fcpfl_app.client_app import app

    def restarting(message, context):
        hashes._remembered.cache_clear()
        before = len(reads)
        reply = app(message, context)
        at_nodes.extend(reads[before:])
        return reply

    at_nodes = []
    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path))
    monkeypatch.setattr("tests.grid.app", restarting)
    study(method="fedavg", rounds=1, warmup_epochs=0)
    assert {path.suffix for path in at_nodes} == {".csv", ".wav", ".safetensors"}
    assert len(at_nodes) == len(set(at_nodes))


def test_a_change_that_keeps_the_size_and_restores_the_time_is_seen(tmp_path, later):
    (path := tmp_path / "a.wav").write_bytes(b"old")
    before = path.stat()
    assert restarted(path) == sha256(b"old")
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"new")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert restarted(path) == sha256(b"new")
    assert len(list((tmp_path / "cache/hashes").iterdir())) == 1


def test_a_change_within_one_tick_of_the_clock_is_seen(tmp_path, monkeypatch):
    (path := tmp_path / "a.wav").write_bytes(b"old")
    frozen, stat = path.stat(), Path.stat
    monkeypatch.setattr(Path, "stat", lambda p, **more: frozen if p == path else stat(p, **more))
    clock = SimpleNamespace(time_ns=lambda: frozen.st_ctime_ns + 10**9)
    monkeypatch.setattr(hashes, "time", clock)
    assert restarted(path) == sha256(b"old")
    path.write_bytes(b"new")
    clock.time_ns = lambda: frozen.st_ctime_ns + 10**12
    assert restarted(path) == sha256(b"new")


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda e: e[:64], lambda e: b"\xff" * len(e), lambda e: b"0" * 64 + e[64:]],
)
def test_a_damaged_entry_is_made_again(tmp_path, later, reads, damage):
    (path := tmp_path / "a.wav").write_bytes(b"sound")
    restarted(path)
    (entry,) = (tmp_path / "cache/hashes").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert restarted(path) == restarted(path) == sha256(b"sound")
    assert len(reads) == 2


def test_the_store_is_private_and_names_no_file(tmp_path, later):
    (path := tmp_path / "mrs-jones.wav").write_bytes(b"sound")
    restarted(path)
    (entry,) = (tmp_path / "cache/hashes").iterdir()
    assert entry.parent.stat().st_mode & 0o077 == 0
    assert "jones" not in entry.name + entry.read_text()


def test_nothing_is_written_unless_a_store_is_asked_for(tmp_path, later, reads, monkeypatch):
    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "a.wav").write_bytes(b"sound")
    with stored_hashes(tmp_path / "cache"):
        pass
    assert content_hash(path) == content_hash(path) == sha256(b"sound")
    assert (list(tmp_path.iterdir()), reads) == ([path], [path])
