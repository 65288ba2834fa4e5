"""The node's side of Flower's Fleet API, in place of Flower's SuperNode.

The SuperNode fetches the coordinator's bundle and runs it, opens a local port, and gives up when a
heartbeat fails. This has no call that fetches code. It is the only file that uses Flower's internal
modules, and tests/deploy runs it against the pinned version.
"""

import json
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Array, Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_from_proto, message_to_proto, run_from_proto
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2, node_pb2, run_pb2
from flwr.supercore.error import ApiErrorCode, FlowerError
from flwr.supercore.inflatable import inflatable_object as objects
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable import inflatable_utils as transfer
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fcpfl_app.base.errors import InputError
from fcpfl_app.node.faults import Fault, diagnose
from fcpfl_app.site.peers import read_identity
from fcpfl_app.site.policy import LimitError

SILENCE_SECONDS = 60  # after so long without a heartbeat, the SuperLink takes a node for gone
_CHUNK_BYTES = 5 << 20
_UPLOAD_SECONDS = 300  # for a piece that the coordinator has announced and not yet stored


class RunOverError(Exception):
    """The coordinator has stopped or finished the run."""


@dataclass
class Delivery:
    """A message that the SuperLink has handed over, which it does only once."""

    header: Message
    tree: message_pb2.ObjectTree
    pieces: dict[str, bytes] = field(default_factory=dict)  # kept if the line drops halfway

    @property
    def run_id(self) -> int:
        return self.header.metadata.run_id

    @property
    def ticket(self) -> str:
        """The same each time that the coordinator sends one request."""
        return self.header.metadata.group_id or self.tree.object_id


def _inflated(piece: bytes) -> int:
    """About the size of an array that this piece lists. Equal chunks of one travel only once."""
    if objects.get_object_head_values_from_object_content(piece)[0] != Array.__qualname__:
        return 0
    chunks = json.loads(objects.get_object_body(piece, Array))["arraychunk_ids"]
    return (len(chunks) - 1) * _CHUNK_BYTES


class Fleet:
    def __init__(self, address: str, authority: Path, key: Path) -> None:
        try:
            trust = ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise InputError(
                f"{authority} cannot be read as a certificate. Ask the coordinator for ca.crt."
            ) from error
        private = read_identity(key)
        self.address, self._public = address, public_key_to_bytes(private.public_key())
        self.clock_error: float | None = None  # the seconds by which this machine is ahead
        self._node = node_pb2.Node()
        signing = NodeAuthHttpInterceptor(private, private.public_key())
        self._client = FleetHttpClient(f"https://{address}", interceptors=[signing], verify=trust)
        self._client._client.follow_redirects = False  # the node talks to one address
        self._client._client.event_hooks = {"response": [self._compare_clocks]}

    def _compare_clocks(self, response: httpx.Response) -> None:
        # A large transfer's reply is delayed by the line, which says nothing about the clock.
        if (date := response.headers.get("date")) and response.url.path.endswith(
            ("activate-node", "heartbeat")
        ):
            self.clock_error = time.time() - parsedate_to_datetime(date).timestamp()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError):
                said = FlowerError.from_json(error.response.text)
                if said and said.code == ApiErrorCode.FLEET_RUN_STATUS_NOT_ALLOWED:
                    raise RunOverError from error
                refused = bool(said and said.code == ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED)
            else:
                refused = False
            raise diagnose(error, self.address, self.clock_error, refused=refused) from error
        except ValueError as error:  # such as a proxy's own page, with the status 200
            raise diagnose(error, self.address, self.clock_error, refused=False) from error

    def beat(self) -> None:
        """Join, or stay. A heartbeat also brings back a node that was taken for gone."""
        interval = SILENCE_SECONDS / 2
        with self._calling():
            if not self._node.node_id:
                join = fleet_pb2.ActivateNodeRequest(
                    public_key=self._public, heartbeat_interval=interval
                )
                self._node = node_pb2.Node(node_id=self._client.ActivateNode(join).node_id)
            stay = heartbeat_pb2.SendNodeHeartbeatRequest(
                node=self._node, heartbeat_interval=interval
            )
            if not self._client.SendNodeHeartbeat(stay).success:
                self._node = node_pb2.Node()
                raise Fault("unreachable", f"The coordinator at {self.address} has lost this node.")

    def leave(self) -> None:
        """So that the node can start again at once."""
        if self._node.node_id:
            with self._calling():
                self._client.DeactivateNode(
                    fleet_pb2.DeactivateNodeRequest(node_id=self._node.node_id)
                )

    def run_config(self, run_id: int) -> dict[str, Any]:
        """The keys that the coordinator set. It raises `RunOverError` once the run has ended."""
        with self._calling():
            found = self._client.GetRun(run_pb2.GetRunRequest(node=self._node, run_id=run_id))
        return dict(run_from_proto(found.run).override_config)

    def poll(self) -> Delivery | None:
        with self._calling():
            found = self._client.PullMessages(fleet_pb2.PullMessagesRequest(node=self._node))
        if not found.messages_list:
            return None
        header, tree = message_from_proto(found.messages_list[0]), found.message_object_trees[0]
        header.metadata.__dict__["_message_id"] = tree.object_id
        return Delivery(header, tree)

    def download(self, delivery: Delivery, most_bytes: float) -> RecordDict:
        node, run_id, pieces = self._node, delivery.run_id, delivery.pieces
        pull = calls.make_pull_object_fn_protobuf(self._client.PullObject, node, run_id)
        confirm = calls.make_confirm_message_received_fn_protobuf(
            self._client.ConfirmMessageReceived, node, run_id
        )

        def piece(name: str) -> bytes:
            if name not in pieces:
                pieces[name] = pull(name)
            if max(sum(map(len, list(pieces.values()))), _inflated(pieces[name])) > most_bytes:
                raise LimitError("max-message-mb")
            return pieces[name]

        with self._calling():
            message = transfer.pull_and_inflate_object_from_tree(
                delivery.tree, piece, confirm, return_type=Message, max_time=_UPLOAD_SECONDS
            )
        pieces.clear()
        return message.content

    def upload(self, reply: Message) -> None:
        """It may be called again with the same reply, and then sends what is missing."""
        with self._calling(), objects.no_object_id_recompute():
            reply.metadata.__dict__["_message_id"] = reply.object_id
            announced = self._client.PushMessages(
                fleet_pb2.PushMessagesRequest(
                    node=self._node,
                    messages_list=[message_to_proto(remove_content_from_message(reply))],
                    message_object_trees=[objects.get_object_tree(reply)],
                    clientapp_runtime_list=[0.0],
                )
            )
            push = calls.make_push_object_fn_protobuf(
                self._client.PushObject, self._node, reply.metadata.run_id, announced.session_id
            )
            missing = set(announced.objects_to_push)
            every = objects.get_all_nested_objects(reply)
            transfer.push_objects(every, push, object_ids_to_push=missing)
