"""Places that cannot be written."""

import json
import os
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import json, os, sys
from tests.cli.in_process import fcpfl
for cache, *arguments in json.loads(sys.argv[1]):
    os.environ["FCPFL_CACHE"] = cache
    done = fcpfl(*arguments)
    print(json.dumps([done.returncode, done.stderr.splitlines()[-1]]))
"""


def bound_by_permissions():
    """Root ignores permission bits until it gives up these two capabilities."""
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        pytest.skip("as root, needs setpriv")
    return ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]


def test_each_is_refused_with_the_cause_and_the_cure(plain, corpus, tmp_path):
    read_only, closed, old = tmp_path / "read-only", tmp_path / "closed", tmp_path / "old"
    read_only.mkdir(0o555)
    closed.mkdir(0o000)
    shutil.copytree(plain.folder, old).chmod(0o555)
    cache, model, new = tmp_path / "cache", plain.folder / "model", tmp_path / "new"
    cases = [(old, cache, "train", corpus, "--resume", "--out", old)]
    for out in (read_only / "a.csv", closed / "deep/a.csv"):
        cases += [
            (out, cache, "train", corpus, "--out", out),
            (out, cache, "demo", "--out", out),
            (out, cache, "adapt", model, corpus, "--out", out),
            (out, cache, "import", "torgo", tmp_path, "--out", out),
            (out, cache, "deploy", "init", out, "--host", "study.example"),
            (out, out, "train", corpus, "--out", new),
            (out, out, "adapt", model, corpus, "--out", new),
        ]
    commands = [list(map(str, case[1:])) for case in [*cases, (old, cache, "report", old)]]
    command = [*bound_by_permissions(), sys.executable, "-c", SCRIPT, json.dumps(commands)]
    *refusals, report = map(json.loads, subprocess.check_output(command).splitlines())
    closed.chmod(0o700)
    for (place, cache, *_), (status, message) in zip(cases, refusals, strict=True):
        cure = "Set FCPFL_CACHE" if place == cache else "Choose another place"
        assert message.startswith(f"Error: {place} cannot be written (Permission denied). {cure}")
        assert status == 2
    assert not new.exists()
    assert report[0] == 2
    assert report[1].startswith(f"Error: {old} cannot be written")
