"""A release's federation folder, and its hospitals' folders with their audit logs."""

import hashlib
import json
import socket
import tomllib

from tests.cli.in_process import fcpfl
from tests.releases import stored
from tests.releases.checks import assert_same, every_release
from tests.releases.stored import SITES, json_lines, output, read_json


@every_release
def test_audit_sums_up_a_log_as_it_did(release):
    for site in SITES:
        (found,) = json_lines("audit", release.root / "sites" / site)
        then = release.expected["audit"][site]
        assert_same(found, then)
        assert then["last_hash"] in output("audit", release.root / "sites" / site)


@every_release
def test_audit_finds_a_changed_line_in_an_old_log(release):
    log = release.root / "sites/north/records/audit.jsonl"
    first, *rest = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([first.replace(b'"north"', b'"other"'), *rest]))
    done = fcpfl("audit", log, "--json")
    assert (done.returncode, json.loads(done.stdout)["broken"]) == (1, [2])


@every_release
def test_new_lines_continue_the_old_logs_chain(release, study):
    root, log = release.root, "sites/north/records/audit.jsonl"
    keys = stored.keys_of(root / "runs/real-screening", root)
    study("", grid=stored.grid_for("real-screening", root, keys), base=keys)
    old, new = ((folder / log).read_bytes() for folder in (release.original, root))
    assert new.startswith(old)
    added = new.removeprefix(old).splitlines()
    assert json.loads(added[0])["previous"] == hashlib.sha256(old.splitlines()[-1]).hexdigest()
    (found,), runs = json_lines("audit", root / log), release.expected["audit"]["north"]["runs"]
    assert (found["broken"], found["unreadable"]) == ([], [])
    assert_same(found["runs"][: len(runs)], runs)
    messages = sum(kind["messages"] for run in found["runs"] for kind in run["sent"])
    assert messages == len(new.splitlines())


@every_release
def test_an_old_federation_makes_a_starter(release, tmp_path):
    federation, site = release.root / "federation", tmp_path / "west"
    backbone = release.root / "backbone"
    output("deploy", "starter", federation, "west", "--out", site, "--backbone", backbone)
    policy = tomllib.loads((site / "site.toml").read_text(encoding="utf-8"))
    assert (policy["site"], policy["superlink"]) == ("west", "study.example:9443")
    assert (site / "ca.crt").read_bytes() == (release.original / "federation/ca.crt").read_bytes()


@every_release
def test_an_old_site_makes_a_new_key_and_its_name_is_still_registered(release):
    federation, site = release.root / "federation", release.root / "sites/north"
    output("deploy", "keygen", site)
    assert (site / "node.key").is_file()
    with socket.socket() as closed:  # a port of our own, in case the command should connect
        closed.bind(("127.0.0.1", 0))
        path, port = federation / "deployment.json", closed.getsockname()[1]
        path.write_text(json.dumps(read_json(path) | {"link_port": port}))
        done = fcpfl("deploy", "register", federation, "north", site / "node.pub")
    assert done.returncode == 2
    assert "registered already" in done.stderr
