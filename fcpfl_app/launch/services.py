"""The three processes of a deployment. Compose, the docs and the tests all start them here."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import shipped, write_atomically
from fcpfl_app.base.writable import check_cache, check_writable
from fcpfl_app.coordinator.register import LINK_AUTHORITY, VARIABLE, read_federation
from fcpfl_app.launch.environment import flower_environment
from fcpfl_app.node import status
from fcpfl_app.site.policy import NODE_KEY, POLICY, Policy, read_policy


@dataclass(frozen=True)
class Service:
    command: list[str]
    environment: dict[str, str]

    def exec(self) -> NoReturn:
        """In place of this process, so that signals reach it."""
        os.execvpe(self.command[0], self.command, self.environment)


def link(folder: Path) -> Service:
    """On loopback only, since Flower's control API has no authentication."""
    port = read_federation(folder).link_port
    command = [
        *("flower-superlink", "--host", "127.0.0.1", "--port", str(port)),
        *("--ssl-ca-certfile", str(folder / LINK_AUTHORITY)),
        *("--ssl-certfile", str(folder / "link.crt"), "--ssl-keyfile", str(folder / "link.key")),
        *("--database", str(folder / "state.db"), "--enable-supernode-auth"),
        "--disable-runtime-dependency-installation",
    ]
    return Service(command, flower_environment(folder / "flower") | {VARIABLE: str(folder)})


def gateway(folder: Path, listen: str) -> Service:
    federation = read_federation(folder)
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        raise InputError("The gateway needs nginx. Install it, as with apt install nginx-light.")
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in listen else socket.AF_INET, listen)
    except OSError as error:
        raise InputError(f"--listen is {listen!r}. Give an address, such as 0.0.0.0.") from error
    address = f"[{listen}]" if ":" in listen else listen
    text = shipped("nginx.conf").read_text(encoding="utf-8")
    text = text.replace("@LISTEN@", f"{address}:{federation.port}")
    write_atomically(folder / "nginx.conf", text.replace("@LINK_PORT@", str(federation.link_port)))
    places = ["-p", f"{folder}/", "-c", "nginx.conf"]  # not -e, which nginx 1.18 lacks
    return Service([nginx, *places], dict(os.environ))


def _connectable(folder: Path) -> Policy:
    policy = read_policy(folder / POLICY)
    if not (folder / NODE_KEY).is_file():
        raise InputError(f"{folder} has no key. Make one: fcpfl deploy keygen {folder}")
    if not policy.superlink:
        raise InputError(f'{folder / POLICY} has no superlink. Add superlink = "HOST:PORT".')
    return policy


def check_places(policy: Policy) -> None:
    check_writable(policy.records, cure=f"Set records in {POLICY} to another folder")
    check_cache()


def node(folder: Path) -> Service:
    policy = _connectable(folder)
    for manifest in (policy.manifest, *policy.manifests.values()):
        if not manifest.is_file():
            raise InputError(f"{manifest} does not exist. Correct it in {folder / POLICY}.")
    check_places(policy)
    policy.records.mkdir(parents=True, exist_ok=True, mode=0o700)
    command = [sys.executable, "-P", "-m", "fcpfl_app.node", str(folder)]
    return Service(command, _node_environment(policy))


def probe(folder: Path) -> status.Connection:
    """A running node is asked, since the SuperLink takes one connection for each key."""
    policy = _connectable(folder)
    if running := status.of_running_node(policy.records):
        return running
    command = [sys.executable, "-P", "-m", "fcpfl_app.node.probe", str(folder)]
    done = subprocess.run(
        command, env=_node_environment(policy), capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RunError(f"The connection could not be tried. {done.stderr.strip()[-300:]}")
    return status.Connection.model_validate_json(done.stdout)


def _node_environment(policy: Policy) -> dict[str, str]:
    environment = flower_environment(policy.records / "flower")
    # A hospital may reach the coordinator only through its proxy.
    if proxy := os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY"):
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        bypassed = ",".join(filter(None, ["127.0.0.1", "localhost", direct]))
        environment |= {"https_proxy": proxy, "no_proxy": bypassed}
    return environment


def _gateway_host(folder: Path) -> str:
    """Where it was told to listen, which need not include loopback."""
    text = (folder / "nginx.conf").read_text(encoding="utf-8")
    host = text.partition(" listen ")[2].partition(" ")[0].rpartition(":")[0].strip("[]")
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def check_health(service: str, folder: Path) -> None:
    if service == "node":
        status.check(read_policy(folder / POLICY).records)
        return
    try:
        if service == "gateway":
            port = read_federation(folder).port
            socket.create_connection((_gateway_host(folder), port), 10).close()
            return
        url = f"https://127.0.0.1:{read_federation(folder).link_port}/health"
        trust = ssl.create_default_context(cafile=folder / LINK_AUTHORITY)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        urllib.request.build_opener(*handlers).open(url, timeout=10).close()
    except OSError as error:
        raise RunError(f"The {service} does not answer ({error}).") from error
