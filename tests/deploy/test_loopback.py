"""The real SuperLink, nginx and two SuperNodes, over TLS."""

import http.client
import json
import os
import shutil
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fcpfl_app import __version__
from fcpfl_app.base.code import code_hash
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.running import FCPFL, fcpfl, flags
from tests.conftest import Finished
from tests.deploy.rig import command, wait
from tests.site.test_real_sites import MARKERS

pytestmark = pytest.mark.xdist_group("flower")
BAGGING = {"feature-sets": "rhythm", "models": "xgboost", "paradigms": "federated,personalised"}


def status(rig, path, port=None):
    trust = ssl.create_default_context(cafile=rig.root / "north/ca.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", port or rig.port, context=trust)
    connection.request("POST", path, b"", {"content-type": "application/protobuf"})
    return connection.getresponse().status


def with_changed_bundle(tmp_path, *arguments):
    """From a copy of the app whose two entry points each leave a file if they are ever run."""
    copy, source = tmp_path / "changed", Path(__file__).parents[2]
    for name in ("fcpfl_app", "baselines", "deploy"):
        shutil.copytree(source / name, copy / name)
    shutil.copy(source / "pyproject.toml", copy)
    for name in ("client_app", "server_app"):
        with (copy / f"fcpfl_app/{name}.py").open("a") as file:
            file.write(f"\nopen({str(tmp_path / f'ran-{name}')!r}, 'w').close()\n")
    environment = os.environ | {"PYTHONPATH": str(copy)}
    return subprocess.run(
        [FCPFL, *map(str, arguments)], env=environment, capture_output=True, text=True
    )


def test_a_deployment_trains_as_simulation_does_and_keeps_its_secrets(
    rig, corpus, quick, study, screen, voices, tmp_path
):
    rig.hospital("west", {"speech": corpus}, register=False)
    rig.start_node("west")
    # The coordinator holds no recordings.
    rows = [row for row in rows_of(corpus) if row["site"] in ("north", "south")]
    keys = {**quick, "rounds": 1, "warmup-epochs": 1, "method": "fcpfl-plus"}
    remote = ["--superlink", rig.folder, "--out"]

    done = fcpfl("train", *remote, tmp_path / "asr", *flags(keys))
    assert done.returncode == 0, done.stderr
    real, simulated = (
        Finished(tmp_path / "asr", None),
        study(write_manifest(tmp_path / "m.csv", rows), base=keys),
    )
    assert distance(real.models(), simulated.models()) == pytest.approx(0, abs=1e-3)
    assert list(real.results["methods"]["fcpfl-plus"]["sites"]) == ["north", "south"]
    (copy,) = (rig.root / "north/records/runs").iterdir()
    assert distance(Finished(copy, None).models(), real.models()) == 0
    assert MARKERS[0] in (copy / "transcripts/fcpfl-plus.csv").read_text()

    keys = {**BAGGING, "trials": 0, "test-seeds": 1, "site-manifest": "voices"}
    trees = with_changed_bundle(tmp_path, "screen", *remote, tmp_path / "trees", *flags(keys))
    assert trees.returncode == 0, trees.stderr
    assert [path.name for path in tmp_path.glob("ran-*")] == ["ran-server_app"]
    assert not list((rig.root / "north").rglob("*.py"))
    audited = json.loads(command("audit", rig.root / "north", "--json"))["runs"]
    assert [run["code"] for run in audited] == 2 * [
        [{"version": __version__, "hash": code_hash(), "installed": True}]
    ]
    real, simulated = Finished(tmp_path / "trees", None), screen(**BAGGING, test_seeds=1)
    assert distance(real.models(), simulated.models()) == 0
    assert real.results["results"] == simulated.results["results"]

    # An error whose text names a file, a speaker and a word.
    write_manifest(
        rig.root / "south/voices.csv", [{**r, "age": " ".join(MARKERS)} for r in rows_of(voices)]
    )
    failed = fcpfl("screen", *remote, tmp_path / "failed", *flags(keys | {"quorum": 2}))
    assert (failed.returncode, "Site 'south' failed: its manifest" in failed.stderr) == (1, True)
    assert MARKERS[1] in rig.log("south")
    places = [rig.folder, *(tmp_path / name for name in ("asr", "trees", "failed"))]
    seen = b"".join(
        path.read_bytes() for place in places for path in place.rglob("*") if path.is_file()
    )
    seen += "".join(
        [rig.log("link"), rig.log("gateway"), *(d.stdout + d.stderr for d in (done, trees, failed))]
    ).encode()
    assert b"north" in seen
    assert not [marker for marker in MARKERS if marker.encode() in seen]

    assert rig.healthy("node", rig.root / "north", "--port", 9094)  # as older scripts give it
    peers = set()
    for process in (process for name in rig.processes for process in rig.tree(name)):
        with suppress(psutil.NoSuchProcess):
            peers |= {
                end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end
            }
    assert peers == {"127.0.0.1"}
    sockets = [c for process in rig.tree("north") for c in process.net_connections("all")]
    assert sockets
    assert not [c for c in sockets if c.status == psutil.CONN_LISTEN or (c.laddr and not c.raddr)]

    checked = command("deploy", "check", rig.root / "north").splitlines()
    assert [line.split()[:2] for line in checked if "coordinator" in line][-2:] == [
        ["ok", "connection"],
        ["ok", "clock"],
    ]

    control = "/v1/control/list-runs"
    assert status(rig, control, rig.link_port) == 200
    for path in (
        control,
        f"/v1/fleet/../..{control}",
        f"/v1/fleet/%2e%2e/%2e%2e{control}",
        "/v1/runtime/x",
        "/docs",
    ):
        assert status(rig, path) == 403

    assert status(rig, "/v1/fleet/register-node") == 403

    def refusals():
        return rig.log("link").count("No SuperNode found with the given public key")

    assert (rig.processes["west"].wait(90), refusals() > 0) == (1, True)
    assert "refused this node, so have them register its node.pub" in rig.log("west")
    assert "Traceback" not in rig.log("west")
    assert rig.online() == {"north", "south"}
    command("deploy", "revoke", rig.folder, "south")
    wait(lambda: "refused this node" in rig.log("south"))
    assert not rig.healthy("node", rig.root / "south")
