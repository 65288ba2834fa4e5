"""A Ray cluster that the user has started: how a simulation joins it, and whether it will do."""

import json
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import cache_root
from fcpfl_app.launch.environment import SWITCHES
from fcpfl_app.speech.memory import WORKERS_PER_CARD, Machine

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:]+\]):(\d{1,5})", re.ASCII)
_CONNECT_SECONDS, _SURVEY_SECONDS = 10, 300
_SURVEY = "fcpfl_app.launch.survey"
_ONE_MACHINE = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_TMPDIR")
_FOR_WORKERS = {*SWITCHES, "FCPFL_CACHE", "FLWR_HOME", "HF_HUB_CACHE", WORKERS_PER_CARD}


@dataclass(frozen=True)
class Member:
    cores: int
    machine: Machine


@dataclass(frozen=True)
class Cluster:
    address: str

    @classmethod
    def at(cls, address: str) -> Self:
        if not (parts := _ADDRESS.fullmatch(address)) or int(parts[2]) >= 2**16:
            raise InputError(
                f"{address!r} is not the address of a Ray cluster. Give its head as HOST:PORT, "
                "which `ray start --head` prints."
            )
        host, port = parts[1].strip("[]"), int(parts[2])
        try:  # Ray itself would try for many minutes
            socket.create_connection((host, port), _CONNECT_SECONDS).close()
        except OSError as error:
            raise InputError(
                f"No Ray cluster answers at {address} ({error}). Start its head, or correct the "
                "address."
            ) from error
        return cls(address)

    def joining(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Its workers were not started from here, so Ray must hand them the switches."""
        own = {name: value for name, value in environment.items() if name not in _ONE_MACHINE}
        handed = {name: value for name, value in own.items() if name in _FOR_WORKERS}
        job = json.dumps({"runtime_env": {"env_vars": handed}})
        return own | {"RAY_ADDRESS": self.address, "RAY_JOB_CONFIG_JSON_ENV_VAR": job}

    def members(
        self, environment: Mapping[str, str], run: Path, needed: Iterable[Path], device: str
    ) -> list[Member]:
        """Those that have cores. Each must see the run folder, the cache and what is `needed`."""
        with (
            tempfile.NamedTemporaryFile(dir=run, prefix=".shared") as in_run,
            tempfile.NamedTemporaryFile(dir=cache_root(), prefix=".shared") as in_cache,
        ):
            shown = {in_run.name: run, in_cache.name: cache_root()} | {str(p): p for p in needed}
            found = self._survey(environment, {"paths": list(shown), "device": device})
        if refusal := found.get("refusal"):
            raise InputError(f"The Ray cluster at {self.address} cannot be used: {refusal}")
        for name, said in found["members"].items():
            if said["unseen"]:
                raise InputError(
                    f"The cluster's machine {name} cannot see {shown[said['unseen'][0]]}. Every "
                    "machine needs the manifest, the audio, the backbone, the run folder and "
                    "FCPFL_CACHE on shared storage, under the same paths."
                )
        return [
            Member(said["cores"], Machine(said["memory"], tuple(said["cards"])))
            for said in found["members"].values()
        ]

    def _survey(self, environment: Mapping[str, str], question: dict[str, Any]) -> Any:
        """In another process, since Ray's driver changes the one that it starts in."""
        cure = "Run fcpfl on the cluster's head, with the same Python and Ray on every machine."
        try:
            done = subprocess.run(
                [sys.executable, "-m", _SURVEY],
                input=json.dumps(question),
                capture_output=True,
                text=True,
                env=self.joining(environment),
                timeout=_SURVEY_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise RunError(f"The Ray cluster at {self.address} did not answer. {cure}") from error
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2][:300]
            raise RunError(f"Joining the Ray cluster at {self.address} failed ({said}). {cure}")
        return json.loads(done.stdout.splitlines()[-1])
