"""The coordinator's folder: its certificates, its ports and the register of hospitals."""

import os
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_versioned
from fcpfl_app.base.stored import read_value
from fcpfl_app.base.values import Value

FILE, FORMAT = "deployment.json", 1
VARIABLE = "FCPFL_FEDERATION"  # tells the ServerApp where the register is


class Federation(Value):
    host: str
    port: int  # the gateway's, which hospitals reach
    link_port: int  # the SuperLink's, on loopback
    sites: dict[str, int] = {}  # each one's node id

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def save(self, folder: Path) -> None:
        write_versioned(folder / FILE, FORMAT, self.model_dump())


def read_federation(folder: Path) -> Federation:
    if not (folder / FILE).is_file():
        raise InputError(f"{folder} holds no federation. Make one with fcpfl deploy init.")
    return read_value(folder / FILE, Federation, FORMAT)


def registered_names() -> dict[int, str]:
    """By node id. Empty under a SuperLink that fcpfl did not start."""
    if not (folder := os.environ.get(VARIABLE)):
        return {}
    return {node: name for name, node in read_federation(Path(folder)).sites.items()}


LINK_AUTHORITY, AUTHORITY = "link-ca.crt", "ca.crt"  # for loopback, and for hospitals
