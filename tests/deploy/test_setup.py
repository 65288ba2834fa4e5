"""The folders, the keys and the compose files."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.deploy import certificates, folders
from fcpfl_app.launch import remote
from fcpfl_app.site.policy import read_policy
from tests.deploy.rig import COMMANDS, command

ROOT = Path(__file__).parents[2]


@pytest.fixture
def federation(tmp_path):
    command("deploy", "init", tmp_path / "fed", "--host", "study.example")
    return tmp_path / "fed"


def test_a_starter_holds_no_secret_and_a_key_is_private(federation, tmp_path):
    name, site = 'St "Anna", Zürich \\1', tmp_path / "site"
    command("deploy", "starter", federation, name, "--out", site)
    assert not any(b"PRIVATE" in path.read_bytes() for path in site.iterdir() if path.is_file())
    policy = read_policy(site / "site.toml")
    assert (policy.site, policy.superlink, policy.min_speakers) == (name, "study.example:9443", 3)
    assert "nvidia/parakeet-ctc-0.6b" in policy.backbones
    assert certificates.fingerprint(certificates.make_node_key(site / "node.key"))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.key")} == {0o600}
    with pytest.raises(InputError, match="exists"):
        command("deploy", "keygen", site)
    with pytest.raises(InputError, match="is a private key, which must never leave"):
        command("deploy", "register", federation, "a", site / "node.key")
    with pytest.raises(InputError, match="exists"):
        command("deploy", "init", federation, "--host", "h")


def test_the_users_own_certificate_is_checked_and_used(federation, tmp_path):
    def init(host, key):
        own = ["--certificate", federation / "gateway.crt", "--authority", federation / "ca.crt"]
        command("deploy", "init", tmp_path / "own", "--host", host, *own, "--key", federation / key)

    with pytest.raises(InputError, match=r"valid identity for other\.example"):
        init("other.example", "gateway.key")
    with pytest.raises(InputError, match="is not the key of"):
        init("study.example", "link.key")
    init("study.example", "gateway.key")
    for name in ("gateway.crt", "ca.crt"):
        assert (tmp_path / "own" / name).read_bytes() == (federation / name).read_bytes()


def test_a_superlink_on_another_machine_is_refused_before_any_contact(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_listening", lambda link: pytest.fail("it tried to connect"))
    monkeypatch.setenv("FLWR_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text("[superlink.far]\naddress = 'study.example:9443'")
    with pytest.raises(InputError, match="run this command there"):
        remote.connection("far")
    with pytest.raises(InputError, match="neither a folder nor a connection"):
        remote.connection("unknown")


def composed(*files):
    options = [
        [shutil.which("docker-compose") or "false"],
        [shutil.which("docker") or "false", "compose"],
    ]
    works = [
        o for o in options if not subprocess.run([*o, "version"], capture_output=True).returncode
    ]
    if not works:
        pytest.skip("needs docker compose, but no engine")
    named = [part for file in files for part in ("-f", str(file))]
    return json.loads(subprocess.check_output([*works[0], *named, "config", "--format", "json"]))[
        "services"
    ]


def test_compose_runs_what_the_loopback_test_runs(federation, tmp_path):
    folders.starter(federation, "north", tmp_path / "site", None)
    services = composed(ROOT / "docker-compose.yml", ROOT / "deploy/gpu.yml")
    services |= composed(tmp_path / "site/compose.yml", tmp_path / "site/gpu.yml")
    roles = {
        "gateway": "gateway",
        "superlink": "link",
        "north": "node",
        "south": "node",
        "node": "node",
    }
    assert [port["target"] for port in services.pop("network")["ports"]] == [9443]
    assert {services[name]["network_mode"] for name in ("gateway", "superlink")} == {
        "service:network"
    }
    assert set(services) == set(roles)
    for name, service in services.items():
        *start, folder = service["command"]
        mounts = {volume["target"]: volume for volume in service["volumes"]}
        assert (start, folder in mounts) == (COMMANDS[roles[name]], True)
        assert service["healthcheck"]["test"] == [
            "CMD",
            "fcpfl",
            "deploy",
            "health",
            roles[name],
            folder,
        ]
        assert (service["user"], service["restart"]) == ("1000:1000", "unless-stopped")
        assert "ports" not in service
        if name != "gateway":
            assert mounts["/data"]["read_only"]
            assert (
                service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
            )
    assert (
        (ROOT / "deploy/Dockerfile").read_text().endswith('USER 1000:1000\nENTRYPOINT ["fcpfl"]\n')
    )
