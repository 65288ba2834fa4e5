"""What a coordinator is told when the SuperLink is not there."""

import socket
import subprocess

import pytest

from baselines import METHODS
from fcpfl_app.base.errors import RunError
from fcpfl_app.config.layers import resolve
from fcpfl_app.launch import launcher, remote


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
