"""What a coordinator and a hospital are told when the SuperLink is not there."""

import logging
import socket
import subprocess

import pytest

from baselines import METHODS
from fcpfl_app.base.errors import RunError
from fcpfl_app.config.layers import resolve
from fcpfl_app.launch import launcher, remote
from fcpfl_app.launch.supernode import PlainFailures

FAILED = (
    "Exit Code: 305\nFailed to initialize the connection to the SuperLink.\n%s\nFor more, visit"
)


@pytest.mark.parametrize("dies_at", ["run", "list", "poll"])
def test_a_superlink_that_dies_under_a_run_is_named(monkeypatch, tmp_path, quick, dies_at):
    server = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{server.getsockname()[1]}"

    def flwr(command, **_):
        if command[1] == dies_at:
            server.close()
            return subprocess.CompletedProcess(command, 1, "", "Traceback: ConnectError")
        return subprocess.CompletedProcess(command, 0, '{"success": true, "run-id": 1}', "")

    def stream(*_):
        if dies_at == "poll":
            server.close()
        ended = subprocess.Popen(["true"])
        ended.wait()
        return ended

    monkeypatch.setattr(remote, "connection", lambda name: {"address": address})
    monkeypatch.setattr(remote.subprocess, "run", flwr)
    monkeypatch.setattr(remote.FlowerCli, "stream", stream)
    config = resolve([quick, {"out": str(tmp_path)}], METHODS)
    with (
        server,
        pytest.raises(RunError, match=r"^Flower's server .* has stopped, so start it again"),
    ):
        launcher.launch(config, METHODS, "federation", lambda event: None)


def reworded(*messages):
    failures = PlainFailures("study.example:9443")
    records = [logging.makeLogRecord({"msg": message}) for message in messages]
    return [record.getMessage() for record in records if failures.filter(record)]


@pytest.mark.parametrize(
    ("said", "cure"),
    [
        ("[code: 2004] Failed to activate SuperNode.", "register its node.pub"),
        ("[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed", "current ca.crt"),
        ("100% {odd}", "(100% {odd}), so check superlink"),
    ],
)
def test_a_node_that_cannot_connect_says_why(said, cure):
    (sentence,) = reworded(FAILED % said)
    assert cure in sentence
    assert "study.example:9443" in sentence
    assert "305" not in sentence


def test_a_node_says_once_for_each_outage_that_nothing_answers():
    retry, back = "Connection attempt failed, retrying in 1 s", "Connection successful after 2 s"
    told = ["keeps trying" in line for line in reworded(retry, retry, back, retry)]
    assert told == [True, False, False, True]
