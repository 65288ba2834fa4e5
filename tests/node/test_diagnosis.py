"""What a hospital is told about its connection, its device and its readiness."""

import os
import subprocess
import warnings
from pathlib import Path

import httpx
import pytest
import torch

from fcpfl_app.base.code import code_hash
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.node import faults, status
from fcpfl_app.protocol import notice
from fcpfl_app.speech import devices
from tests.cli.running import fcpfl
from tests.deploy.rig import Rig

ROOT = Path(__file__).parents[2]


def answered(code):
    return httpx.HTTPStatusError("", request=None, response=httpx.Response(code))


@pytest.mark.parametrize(
    ("error", "clock", "cause", "words"),
    [
        (answered(401), 61.2, "clock", "61 seconds ahead of"),
        (answered(401), -400, "clock", "400 seconds behind"),
        (answered(401), 0.7, "refused", "register its node.pub"),
        (answered(502), 61, "unreachable", "HTTP status 502"),
        (httpx.ProxyError("502 Bad Gateway"), None, "unreachable", "502 Bad Gateway"),
        (httpx.ReadTimeout(""), None, "unreachable", "ReadTimeout"),
        (httpx.ConnectError("[SSL: CERTIFICATE_VERIFY_FAILED]"), None, "certificate", "ca.crt"),
    ],
)
def test_a_fault_has_a_cause_and_a_cure(error, clock, cause, words):
    fault = faults.diagnose(error, "study.example:9443", clock, refused=False)
    assert (fault.cause, words in str(fault)) == (cause, True)


def test_health_follows_the_node(tmp_path):
    def problem():
        with pytest.raises(RunError) as failure:
            status.check(tmp_path)
        return str(failure.value)

    with status.only_node(tmp_path):
        assert "starting" in problem()
        status.report(tmp_path, status.Connection())
        status.check(tmp_path)
        with pytest.raises(InputError, match="running with"), status.only_node(tmp_path):
            pass
        os.utime(tmp_path / "node.json", (0, 0))
        assert "has not reported" in problem()
        status.report(tmp_path, status.Connection())
    assert "not running" in problem()


@pytest.mark.parametrize(
    ("build", "hidden", "words"),
    [
        (None, None, "a build without CUDA"),
        ("12.8", "", "CUDA_VISIBLE_DEVICES hides it"),
        ("12.8", None, "(The driver is too old), so install an NVIDIA driver for CUDA 12.8"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(monkeypatch, tmp_path, build, hidden, words):
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(
        torch.cuda, "is_available", lambda: warnings.warn("The driver is too old", stacklevel=1)
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if hidden is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert "NVIDIA" not in devices.describe("auto").sentence
    (card := tmp_path / "0000:01:00.0").mkdir()
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    found = devices.describe("auto")
    assert (words in found.sentence, "on the CPU" in found.sentence) == (True, True)
    assert (found.usable, devices.describe("cuda").usable) == (True, False)


def test_the_check_goes_by_the_policy_and_makes_every_check(corpus, tiny, tmp_path):
    rig = Rig(tmp_path)  # whose coordinator is not started
    rig.hospital("north", {"speech": corpus}, tiny, register=False)
    policy = tmp_path / "north/site.toml"

    def states():
        done = fcpfl("deploy", "check", policy.parent)
        assert done.returncode == 1
        lines = [line.split() for line in done.stdout.rpartition("\n\n")[2].splitlines()]
        return {words[1]: words[0] for words in lines if words[1] != "disk"}, done.stdout

    found, lenient = states()
    assert found.pop("data") != "failed"
    assert found == {"connection": "failed", "clock": "warning", "backbone": "ok", "device": "ok"}
    text = policy.read_text().replace("min-speakers = 1", "min-speakers = 9")
    policy.write_text(text.replace('["backbone"]', '["missing"]'))
    found, strict = states()
    assert (found["backbone"], "withh" in lenient, "withh" in strict) == ("failed", False, True)
    assert (policy.parent / "data-protection.md").read_text() == notice.page()
    assert "fcpfl deploy node" in (policy.parent / "fcpfl-node.service").read_text()


def test_the_codes_hash_is_what_the_manual_s_shell_line_gives():
    line = "find . -name '*.py' | LC_ALL=C sort | xargs sha256sum | sha256sum"
    assert line in (ROOT / "docs/how-to/limit-and-audit.md").read_text()
    said = subprocess.check_output(line, shell=True, cwd=ROOT / "fcpfl_app", text=True)
    assert said.split()[0] == code_hash.__wrapped__()


def test_the_officers_page_is_the_one_that_the_protocol_gives():
    assert (ROOT / "docs/reference/data-protection.md").read_text() == notice.page()
