"""Drives the real ServerApp code and ClientApp in one process, without Ray or a network."""

import random

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

from fcpfl_app.client_app import app
from fcpfl_app.protocol.wire import unpack


class LocalGrid(Grid):
    def __init__(self, node_configs, run_config, seed=0, meddle=None):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self._random = random.Random(seed)
        self._contexts = {
            node: Context(1, node, config, RecordDict(), run_config)
            for node, config in zip(
                self._random.sample(range(2, 10**9), len(node_configs)), node_configs, strict=True
            )
        }
        self._meddle = meddle or (lambda task, reply: reply)
        self.sent, self.received, self.timeouts = [], [], []
        self.offline = set()  # places among the node configs

    @classmethod
    def simulating(cls, manifest, nodes=3, **options):
        configs = [{"partition-id": i, "num-partitions": nodes} for i in range(nodes)]
        return cls(configs, {"manifest": str(manifest)}, **options)

    def get_node_ids(self):
        return [node for at, node in enumerate(self._contexts) if at not in self.offline]

    def send_and_receive(self, messages, *, timeout=None):
        assert isinstance(messages, list), "a real SuperLink refuses a generator"
        replies = []
        self.timeouts.append(timeout)
        for message in self._random.sample(messages, len(messages)):
            task = unpack(message.content)
            self.sent.append(task)
            reply = app(message, self._contexts[message.metadata.dst_node_id])
            if (reply := self._meddle(task, reply)) is not None:
                self.received.append(reply)
                replies.append(reply)
        return replies

    def tasks(self, kind):
        return [envelope for envelope in self.sent if isinstance(envelope.body, kind)]

    def _unused(self, *arguments, **options):
        raise NotImplementedError

    set_run = create_message = push_messages = pull_messages = _unused
    run = property(_unused)
