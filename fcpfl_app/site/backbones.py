"""Which pre-trained models this site could train. No name or path of one leaves."""

import logging

from fcpfl_app.base.errors import InputError
from fcpfl_app.protocol.backbones import HeldBackbone, ListBackbonesReply, ListBackbonesRequest
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import Node
from fcpfl_app.speech import families, memory

log = logging.getLogger("flwr")


def handle(node: Node, request: ListBackbonesRequest) -> Draft:
    machine = memory.Machine(memory.host_bytes(), memory.cards(node.device or request.device))
    held = []
    for name in node.backbones:
        try:
            backbone = families.find(name, download=False)
            weights = memory.weight_bytes(backbone)
        except InputError as error:  # a policy may allow more than the site has fetched
            log.info("%s is not offered. %s", name, error)
            continue
        held.append(
            HeldBackbone(
                digest=backbone.digest,
                model_type=backbone.config["model_type"],
                stored_bytes=memory.stored_bytes(backbone),
                fits_memory=not machine.shortage(weights, request.tuning),
            )
        )
    return Draft(ListBackbonesReply(site=request.site, held=held))
