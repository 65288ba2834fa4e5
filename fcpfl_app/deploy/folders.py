"""Making a coordinator's folder and a hospital's starter folder."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, shipped
from fcpfl_app.base.writable import check_writable
from fcpfl_app.coordinator.register import AUTHORITY, LINK_AUTHORITY, Federation, read_federation
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.deploy import certificates
from fcpfl_app.protocol import notice
from fcpfl_app.site.policy import POLICY
from fcpfl_app.speech import families
from fcpfl_app.speech.backbone import copy_backbone
from fcpfl_app.speech.stock import STOCK


@contextmanager
def _new(folder: Path) -> Iterator[Path]:
    check_writable(folder.parent, folder)
    if folder.exists():
        raise InputError(f"{folder} exists. Choose a new folder.")
    with atomic_folder(folder) as new:
        yield new


def check_name(site: str) -> None:
    if not site or site != site.strip() or not site.isprintable() or site.lower() == SERVER:
        raise InputError(f"A site cannot be called {site!r}. Choose a name such as north.")


def create(folder: Path, federation: Federation, own: tuple[Path, Path, Path] | None) -> None:
    """`own` is the user's certificate, key and authority, for the gateway."""
    if not re.fullmatch(r"[A-Za-z0-9.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", federation.host):
        raise InputError(
            f"{federation.host!r} is not a host. Give a name or address, with no port."
        )
    if federation.port == federation.link_port:
        raise InputError("The gateway and the SuperLink need different ports. Change one.")
    if own:
        certificates.check_own(federation.host, *own)
    with _new(folder) as new:
        new.chmod(0o700)
        # The authority's key is dropped, so nobody can ever sign with it again.
        authority = certificates.issue(None)
        authority.write(new / LINK_AUTHORITY, with_key=False)
        certificates.issue("127.0.0.1", authority).write(new / "link")
        if own:
            shutil.copyfile(own[0], new / "gateway.crt")
            certificates.write_secret(new / "gateway.key", own[1].read_bytes())
        else:
            certificates.issue(federation.host, authority).write(new / "gateway")
        shutil.copyfile(own[2] if own else new / LINK_AUTHORITY, new / AUTHORITY)
        federation.save(new)


def starter(source: Path, site: str, folder: Path, backbone: str | None) -> bool:
    """It holds nothing secret. It returns whether the backbone had to be converted."""
    check_name(site)
    federation, found = read_federation(source), backbone and families.find(backbone)
    filled = {
        "site": site,
        "superlink": federation.address,
        "backbones": ["backbone"] if found else list(STOCK),
    }
    policy = re.sub(
        r"^(site|superlink|backbones) = .*\n",
        lambda line: re.sub(r"\n +|,\n(?=\])", "", tomli_w.dumps({line[1]: filled[line[1]]})),
        shipped(POLICY).read_text(encoding="utf-8"),
        flags=re.MULTILINE,
    )
    with _new(folder) as new:
        (new / POLICY).write_text(policy, encoding="utf-8")
        (new / "records").mkdir(mode=0o700)
        # Archives drop an empty folder, and Docker would then make it as root.
        (new / "records" / "README.md").write_text("The audit log and your copy of each run.\n")
        shutil.copyfile(source / AUTHORITY, new / AUTHORITY)
        shutil.copyfile(shipped("hospital.compose.yml"), new / "compose.yml")
        shutil.copyfile(shipped("hospital.gpu.yml"), new / "gpu.yml")
        shutil.copyfile(shipped("hospital.md"), new / "README.md")
        shutil.copyfile(shipped("fcpfl-node.service"), new / "fcpfl-node.service")
        (new / "data-protection.md").write_text(notice.page(), encoding="utf-8")
        if found:
            copy_backbone(found, new / "backbone")
    return bool(found and families.find(str(folder / "backbone")).digest != found.digest)
