"""Talking to a SuperLink that real sites are connected to. It must be on this machine."""

import json
import os
import socket
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.register import LINK_AUTHORITY, read_federation
from fcpfl_app.coordinator.run_folder import LOG
from fcpfl_app.launch.environment import flower_environment
from fcpfl_app.launch.simulation import STOPPED, Poll, copy_app

Link = dict[str, Any]  # a connection, as Flower's config.toml has it
_PROBE_SECONDS = 5
_SUPERLINK_DIED = (
    "Flower's server (the SuperLink) has stopped, so start it again with fcpfl deploy link, and "
    "repeat this command, with --resume if it is a run."
)


def _listening(link: Link) -> bool:
    place = urlsplit(f"//{link['address']}")
    try:
        socket.create_connection((place.hostname, place.port or 0), timeout=30).close()
    except OSError:
        return False
    return True


def link_of(folder: Path) -> Link:
    link = {
        "address": f"127.0.0.1:{read_federation(folder).link_port}",
        "root-certificates": str(folder.resolve() / LINK_AUTHORITY),
    }
    if not _listening(link):
        raise InputError(f"The SuperLink is not running. Start it: fcpfl deploy link {folder}")
    return link


def connection(name: str) -> Link:
    if Path(name).is_dir():
        return link_of(Path(name))
    path = Path(os.environ.get("FLWR_HOME") or Path.home() / ".flwr") / "config.toml"
    try:
        link = dict(tomllib.loads(path.read_text(encoding="utf-8"))["superlink"][name])
        host = urlsplit(f"//{link['address']}").hostname
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{name!r} is neither a folder nor a connection with an address in {path}. Give the "
            "folder that fcpfl deploy init made."
        ) from error
    if host not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(
            f"{name!r} is at {link['address']}. The run folder is written where the SuperLink "
            "runs, so run this command there, through a loopback address."
        )
    if not _listening(link):
        raise InputError(f"Nothing answers at {link['address']}. Start the SuperLink.")
    return link


@dataclass(frozen=True)
class FlowerCli:
    """The `flwr` command, with one connection."""

    home: Path
    link: Link

    def ask(self, *arguments: str) -> dict[str, Any]:
        done = subprocess.run(
            ["flwr", *arguments, "--format", "json"],
            capture_output=True,
            text=True,
            cwd=self.home,
            env=flower_environment(self.home),
        )
        with suppress(ValueError):
            if (answer := json.loads(done.stdout)).get("success"):
                return dict(answer)
        if not _listening(self.link):
            raise RunError(_SUPERLINK_DIED)
        said = " ".join((done.stdout + done.stderr).split())[-400:]
        raise RunError(f"The SuperLink refused `flwr {arguments[0]}`: {said}")

    def stream(self, run: str, log: Path) -> subprocess.Popen[bytes]:
        with log.open("ab") as file:
            return subprocess.Popen(
                ["flwr", "log", run, "--stream"],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=self.home,
                env=flower_environment(self.home) | {"PYTHONUNBUFFERED": "1"},
            )

    def active(self, run: str) -> bool:
        return not self.ask("list", "--run-id", run)["runs"][0]["status"].startswith("finished")


@contextmanager
def flower(link: Link) -> Iterator[FlowerCli]:
    with tempfile.TemporaryDirectory(prefix="fcpfl-") as name:
        content = tomli_w.dumps({"superlink": {"default": "own", "own": link}})
        (Path(name) / "config.toml").write_text(content, encoding="utf-8")
        yield FlowerCli(Path(name), link)


@contextmanager
def running(config: Config, link: Link) -> Iterator[Poll]:
    """Runs the app. Ctrl-C, or any other exception, stops the run and leaves the sites up."""
    with flower(link) as cli:
        app, keys, log = cli.home / "app", cli.home / "run.toml", Path(config.out) / LOG
        copy_app(app)
        keys.write_text(tomli_w.dumps(config.values()), encoding="utf-8")
        run = str(cli.ask("run", str(app), "--run-config", str(keys))["run-id"])
        stream, probed = cli.stream(run, log), time.monotonic()

        def poll() -> str | None:
            nonlocal stream, probed
            if stream.poll() is None and time.monotonic() - probed < _PROBE_SECONDS:
                return None
            probed = time.monotonic()
            if not _listening(link):
                return _SUPERLINK_DIED
            if stream.poll() is not None:
                if not cli.active(run):
                    return STOPPED
                stream = cli.stream(run, log)  # the log's connection broke, and the run did not
            return None

        try:
            yield poll
            with suppress(subprocess.TimeoutExpired):  # for the log's last lines
                stream.wait(_PROBE_SECONDS)
        except BaseException:
            if _listening(link):
                cli.ask("stop", run)
                run_folder.wait_until_free(Path(config.out))  # so that --resume can follow at once
            raise
        finally:
            stream.kill()
            stream.wait()
