"""A node's handling of requests, with its real worker and no network."""

import json

import psutil
import pytest
from flwr.app import Message, MessageType, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from fcpfl_app.node.desk import Desk, Job
from fcpfl_app.node.worker import context_of
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.backbones import ListBackbonesRequest
from fcpfl_app.protocol.messages import Envelope, GreetingRequest, ProgressRequest
from fcpfl_app.site import audit, consent
from fcpfl_app.site.policy import LimitError
from tests.deploy.rig import wait

WORK = ListBackbonesRequest(site="north", run="study", tuning="lora", device="cpu")


class Clerk:
    def __init__(self, folder, *lines):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.policy = folder / "site.toml"
        head = ["site = 'north'", "manifest = 'm.csv'", "backbones = []"]
        self.policy.write_text("\n".join([*head, *lines]))
        self.desk = Desk(self.policy)

    @property
    def worker(self):
        return psutil.Process(self.desk._worker._process.pid)

    def give(self, body, ticket, run_id=1, refusal=None):
        content = body if isinstance(body, RecordDict) else wire.pack(Envelope(body))
        header = Message(RecordDict(), 2, MessageType.QUERY)
        self.desk.take(Job(ticket, header, content, context_of(self.policy, run_id, {})), refusal)

    def reply(self):
        wait(lambda: self.desk.outbox or self.desk.work(0.1), 120)
        ticket, message = self.desk.outbox.pop(0)
        return ticket, json.loads(wire.header(message.content, "json"))

    def ping(self, ticket):
        self.give(ProgressRequest(ticket=ticket), "ping")
        return self.reply()[1]["working"]


@pytest.fixture
def clerk(tmp_path, request):
    found = Clerk(tmp_path, *getattr(request, "param", ()))
    yield found
    found.desk.close()


def test_one_worker_serves_on_and_a_repeated_request_is_not_done_twice(clerk, tmp_path):
    worker = clerk.worker
    for ticket in ("a", "a", "b"):
        clerk.give(WORK, ticket)
        assert clerk.reply() == (ticket, {"site": "north", "held": []})
    assert (clerk.worker, len(audit.entries_in(tmp_path / "records"))) == (worker, 2)
    consent.Withdrawn(people=["x"]).save(tmp_path / "records")
    clerk.desk.work(0)
    assert not worker.is_running()


def test_a_busy_node_greets_and_says_what_it_is_working_on(clerk):
    clerk.worker.suspend()
    clerk.give(WORK, "a")
    clerk.desk.work(0)
    clerk.give(GreetingRequest(), "hello")
    assert clerk.reply()[1]["installed"] is True
    assert (clerk.ping("a"), clerk.ping("lost")) == (True, False)


def test_a_resumed_run_replaces_its_old_work_and_another_run_waits(clerk):
    (worker := clerk.worker).suspend()
    clerk.give(WORK, "old")
    clerk.desk.work(0)
    clerk.give(WORK.model_copy(update={"run": "other"}), "other", run_id=2)
    assert worker.is_running()
    clerk.give(WORK, "new", run_id=3)
    assert (worker.is_running(), [job.ticket for job in clerk.desk.jobs]) == (
        False,
        ["other", "new"],
    )


@pytest.mark.parametrize("clerk", [["max-hours = 0.0002"]], indirect=True)
def test_work_is_cut_off_at_the_policys_hours(clerk):
    (worker := clerk.worker).suspend()
    for ticket in "ab":
        clerk.give(WORK, ticket)
        assert clerk.reply()[1]["code"] == "limit"
    assert (worker.is_running(), clerk.desk._worker) == (False, None)


def test_a_worker_that_is_killed_is_reported_as_out_of_memory(clerk, tmp_path):
    (worker := clerk.worker).suspend()
    clerk.give(WORK, "a")
    clerk.desk.work(0)
    worker.kill()
    assert clerk.reply()[1]["code"] == "memory"
    (entry,) = audit.entries_in(tmp_path / "records")
    assert (entry.asked, entry.error) == ("ListBackbones", "memory")


def test_a_message_that_is_too_large_or_unreadable_gets_a_code(clerk, caplog, monkeypatch):
    monkeypatch.setattr("fcpfl_app.site.gate.log.propagate", True)
    clerk.give(RecordDict(), "large", refusal=LimitError("max-message-mb"))
    assert clerk.reply()[1] == {"site": "north", "code": "limit"}
    (newer := wire.pack(Envelope(GreetingRequest())))["body"]["version"] = 99
    clerk.give(newer, "newer")
    assert clerk.reply()[1]["code"] == "protocol"
    assert "so this hospital must upgrade" in caplog.text
