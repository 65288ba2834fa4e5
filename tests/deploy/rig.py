"""A real federation on loopback, set up and started by the commands that the docs give."""

import os
import re
import subprocess
import time
from contextlib import suppress

import psutil
from typer.testing import CliRunner

from fcpfl_app.cli.main import app
from fcpfl_app.launch.simulation import free_port
from tests.builders import rows_of, write_manifest
from tests.cli.running import FCPFL

# What starts each process, before its folder. The compose files are held to these.
COMMANDS = {name: ["deploy", name] for name in ("link", "gateway", "node")}


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def wait(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


class Rig:
    host = "127.0.0.1"

    def __init__(self, root):
        self.root, self.folder = root, root / "federation"
        self.port, self.link_port = free_port(), free_port()
        self.processes = {}
        ports = ["--port", self.port, "--link-port", self.link_port]
        command("deploy", "init", self.folder, "--host", self.host, *ports)

    def on(self, name):
        """What goes before a command, to run it on that process's machine."""
        return []

    def coordinator(self, *arguments):
        return command(*arguments)

    def _start(self, name, service, folder, *options, environment=None):
        self.spawn(name, [FCPFL, *COMMANDS[service], folder, *options], environment)

    def spawn(self, name, arguments, environment=None):
        own = {"FCPFL_CACHE": str(self.root / f"{name}-cache"), "PYTHONPATH": ""}
        with (self.root / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [*self.on(name), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.root,
                env=os.environ | own | (environment or {}),
            )

    def healthy(self, service, folder, *options):
        arguments = ["deploy", "health", service, str(folder), *map(str, options)]
        return CliRunner().invoke(app, arguments).exit_code == 0

    def start_coordinator(self):
        if "link" not in self.processes:
            self._start("link", "link", self.folder)
        if "gateway" not in self.processes:
            self._start("gateway", "gateway", self.folder, "--listen", self.host)
        wait(lambda: self.healthy("link", self.folder) and self.healthy("gateway", self.folder))

    def hospital(self, site, manifests, backbone=None, register=True):
        """The first of `manifests` is the site's default. Each is cut down to its own rows."""
        folder = self.root / site
        included = ["--backbone", backbone] if backbone else []
        command("deploy", "starter", self.folder, site, "--out", folder, *included)
        for name, source in manifests.items():
            rows = rows_of(source)
            write_manifest(folder / f"{name}.csv", [r for r in rows if r["site"] == site] or rows)
        edits = {
            "manifest": f'"{next(iter(manifests))}.csv"',
            "manifests": "{" + ", ".join(f'{name} = "{name}.csv"' for name in manifests) + "}",
            "min-speakers": "1",
        }
        policy = (folder / "site.toml").read_text()
        for key, value in edits.items():
            policy = re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", policy)
        (folder / "site.toml").write_text(policy)
        command("deploy", "keygen", folder)
        if register:
            self.coordinator("deploy", "register", self.folder, site, folder / "node.pub")

    def start_node(self, site, environment=None):
        self._start(site, "node", self.root / site, environment=environment)

    def stop_node(self, site):
        self.processes[site].terminate()
        assert self.processes.pop(site).wait(30) == 0

    def online(self):
        lines = self.coordinator("deploy", "sites", self.folder).splitlines()
        return {line.split("\t")[0] for line in lines if line.endswith("\tonline")}

    def tree(self, name):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.processes[name].pid)
            return [process, *process.children(recursive=True)]
        return []

    def kill(self, name):
        for process in self.tree(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(name).wait()

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def close(self):
        for name in list(self.processes):
            self.kill(name)
