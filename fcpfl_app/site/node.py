"""What a node's own config says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from fcpfl_app.config import listed
from fcpfl_app.corpus import demo, splits
from fcpfl_app.corpus.groups import Grouping, parse
from fcpfl_app.corpus.manifest import Row, read_manifest
from fcpfl_app.errors import InputError
from fcpfl_app.federation.messages import Presence
from fcpfl_app.values import Value


class Hospital(Value):
    """A real site's node config. None leaves the choice to the run."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    site: str = Field(min_length=1)
    manifest: str
    min_speakers: int = Field(default=3, ge=1)
    groups: str = ""
    backbone: str | None = None
    device: Literal["auto", "cpu", "cuda"] | None = None
    cache_gb: float | None = Field(default=None, gt=0)

    @property
    def presence(self) -> Presence:
        return Presence(site=self.site)

    def allows(self, grouping: Grouping) -> bool:
        """A group's name is a cell of the manifest, so the site says which columns may leave."""
        return grouping in parse(listed(self.groups))

    def rows(self, site: str, protocol: splits.Protocol) -> list[Row]:
        if site != self.site:
            raise InputError(f"This node is {self.site!r}, and got a task for {site!r}.")
        rows = read_manifest(Path(self.manifest))
        own = [replace(row, site=site) for row in rows if row.site in ("", site)]
        if not own:
            raise InputError(
                f"{self.manifest} has no row whose site is {site!r}. Correct the node config's "
                "site, or remove the manifest's site column."
            )
        return splits.assign(own, protocol, self.min_speakers)


@dataclass(frozen=True)
class Simulated:
    """A simulated node, which takes a site's part of the run's manifest."""

    presence: Presence
    manifest: str
    min_speakers = 1  # the paper's TORGO clients hold a speaker or two
    backbone = device = cache_gb = None

    def allows(self, grouping: Grouping) -> bool:
        return True

    def rows(self, site: str, protocol: splits.Protocol) -> list[Row]:
        """Every site's, so that the same audio at two of them is found."""
        return splits.assign(read_manifest(demo.or_demo(self.manifest)), protocol)


Node = Hospital | Simulated


def read_node(node_config: Mapping[str, Any], run_config: Mapping[str, Any]) -> Node:
    if set(node_config) == {"partition-id", "num-partitions"}:
        presence = Presence(
            partition=node_config["partition-id"], partitions=node_config["num-partitions"]
        )
        return Simulated(presence, run_config["manifest"])
    try:
        return Hospital.model_validate(dict(node_config))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"The node config's {first['loc'][0]!r} is wrong ({first['msg']}). Start the node with "
            """--node-config 'site="NAME" manifest="/path/to/manifest.csv"'."""
        ) from error
