"""The one way out of a site. An error leaves as a code; its text stays in the site's log."""

import logging
from collections.abc import Mapping
from typing import Any

from flwr.app import RecordDict

from fcpfl_app.errors import InputError, RunError
from fcpfl_app.federation import messages
from fcpfl_app.federation.messages import Failure, Parcel, Task
from fcpfl_app.site.holdings import BackboneError
from fcpfl_app.site.node import read_node

log = logging.getLogger("flwr")


def answer(
    content: RecordDict, node_config: Mapping[str, Any], run_config: Mapping[str, Any]
) -> RecordDict:
    site = ""
    try:
        parcel = messages.unpack(content)
        node = read_node(node_config, run_config)
        if not isinstance(parcel.body, Task):
            return messages.pack(Parcel(node.presence))
        site = parcel.body.site
        from fcpfl_app.site.handlers import handle  # imports torch, which a greeting can do without

        return messages.pack(handle(node, parcel.body, parcel.models))
    except Exception as error:
        log.error("Site %r failed: %s", site, error, exc_info=not isinstance(error, InputError))
        return messages.pack(Parcel(Failure.model_validate({"site": site, "code": _code(error)})))


def _code(error: Exception) -> str:
    if "OutOfMemory" in type(error).__name__ or "can't allocate memory" in str(error):
        return "memory"
    kinds = {
        BackboneError: "backbone",
        InputError: "input",
        RunError: "diverged",
        MemoryError: "memory",
        OSError: "disk",
    }
    return next((code for kind, code in kinds.items() if isinstance(error, kind)), "internal")
