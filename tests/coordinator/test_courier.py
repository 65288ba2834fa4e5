"""Sending again what was lost, on a made-up line with a made-up clock."""

from types import SimpleNamespace

import pytest
from flwr.app import Error, Message, MessageType
from flwr.common.constant import ErrorCode
from flwr.supercore.task_identity import TaskIdentity

from fcpfl_app.coordinator import courier
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Acknowledgement, Envelope, ProgressReply
from fcpfl_app.protocol.recognition import DeliverLanguageModelRequest

NODE = 7


class Line:
    """To one node, whose work takes `takes` seconds. It is away for the seconds in `away`."""

    def __init__(self, takes=1, loses=0, away=range(0)):
        self.now, self.takes, self.loses, self.away = 0.0, takes, loses, away
        self.sent, self.arrived = {}, {}

    def sleep(self, seconds):
        self.now += seconds

    def get_node_ids(self):
        return [] if int(self.now) in self.away else [NODE]

    def push_messages(self, messages):
        (message,) = messages
        self.sent[name := str(len(self.sent))] = message
        message.metadata.__dict__["_message_id"] = name
        if wire.header(message.content, "kind") != "Ping":
            if (loses := self.loses) > 0:
                self.loses = loses - 1
            else:
                self.arrived.setdefault(message.metadata.group_id, self.now)
        return [name]

    def pull_messages(self, names):
        for message in map(self.sent.get, names):
            began = self.arrived.get(message.metadata.group_id)
            if not self.get_node_ids():
                yield Message(Error(ErrorCode.NODE_UNAVAILABLE), reply_to=message)
            elif (body := wire.body_of(message.content)).wire_name == "Ping":
                pong = ProgressReply(site="a", working=body.ticket in self.arrived)
                yield Message(wire.pack(Envelope(pong)), reply_to=message)
            elif began is not None and self.now >= began + self.takes:
                yield Message(wire.pack(Envelope(Acknowledgement(site="a"))), reply_to=message)

    @property
    def requests(self):
        return [m for m in self.sent.values() if wire.header(m.content, "kind") != "Ping"]


@pytest.fixture
def ask(monkeypatch):
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1

    def start(line, timeout=86400):
        clock = SimpleNamespace(monotonic=lambda: line.now, sleep=line.sleep)
        monkeypatch.setattr(courier, "time", clock)
        request = DeliverLanguageModelRequest(site="a", digest="0" * 64)
        message = Message(wire.pack(Envelope(request)), NODE, MessageType.QUERY)
        grid = courier.Courier(line, 600, lambda text: None)
        return len(grid.send_and_receive([message], timeout=timeout))

    return start


def test_long_work_is_asked_for_once_and_pinged_rarely(ask):
    assert ask(line := Line(takes=3600)) == 1
    assert (len(line.requests), len(line.sent) <= 32) == (1, True)


def test_a_lost_message_is_sent_again_under_one_ticket_within_a_minute(ask):
    assert ask(line := Line(loses=2)) == 1
    assert (len(line.requests), len(line.arrived), line.now < 60) == (3, 1, True)
    assert len({message.metadata.group_id for message in line.requests}) == 1


def test_a_line_that_loses_everything_is_given_up(ask):
    assert (ask(line := Line(loses=99)), line.now < 600) == (0, True)


@pytest.mark.parametrize(("back", "replies"), [(400, 1), (9999, 0)])
def test_a_node_is_waited_for_until_the_patience_ends(ask, back, replies):
    assert ask(line := Line(takes=100, away=range(50, back))) == replies
    assert line.now == pytest.approx(min(back, 650), abs=5)


def test_the_timeout_still_holds(ask):
    assert (ask(line := Line(takes=3600), timeout=100), round(line.now, -1)) == (0, 100)
