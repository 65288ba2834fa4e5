"""The real SuperLink, nginx and two SuperNodes, over TLS."""

import http.client
import ssl
from contextlib import suppress

import psutil
import pytest

from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.running import fcpfl, flags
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
    trees = fcpfl("screen", *remote, tmp_path / "trees", *flags(keys))
    assert trees.returncode == 0, trees.stderr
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
