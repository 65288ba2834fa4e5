"""A node's requests: which are waiting, which is being worked on, and which have replies."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flwr.app import Context, Message, RecordDict

from fcpfl_app.base.errors import InputError
from fcpfl_app.node.worker import Worker, WorkerDiedError
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Request
from fcpfl_app.site import consent, gate
from fcpfl_app.site.ledger import Ledger
from fcpfl_app.site.policy import LimitError, Policy, read_policy

log = logging.getLogger("flwr")
_IDLE_SECONDS = 3600  # and then the model's memory is given back
_MOST_WAITING = 8  # runs at once. Each holds one request in memory.


@dataclass
class Job:
    ticket: str
    header: Message  # of the latest sending, which the reply must name
    content: RecordDict
    context: Context
    run: str = ""  # its name, which a resumed run shares
    began: float | None = None
    deadline: float = 0.0
    reply: RecordDict | None = None


class Desk:
    """It makes no connection, so it goes on working while the line is down."""

    def __init__(self, policy_file: Path) -> None:
        self.jobs: list[Job] = []  # the first is the worker's
        self.outbox: list[tuple[str, Message]] = []  # replies, with their tickets
        self.policy: Policy = read_policy(policy_file)
        self._policy_file, self._withdrawn = policy_file, self._withdrawals()
        self._worker: Worker | None = Worker(policy_file)
        self._answered: Job | None = None  # in case its reply is lost
        self._last_used = time.monotonic()

    def take(self, job: Job, refusal: Exception | None = None) -> None:
        """Greetings and the like are answered at once, even while the worker is busy."""
        with suppress(InputError):  # the gate reports it, and meanwhile the last good one holds
            self.policy = read_policy(self._policy_file)
        if same := next((other for other in self.jobs if other.ticket == job.ticket), None):
            same.header = job.header
        elif (done := self._answered) and done.ticket == job.ticket and done.reply is not None:
            log.info("A reply did not arrive, so it is sent again.")
            self._post(job, done.reply)
        elif refusal or (request := _request_in(job.content)) is None:
            self._post(job, self._at_gate(job, refusal))
        else:
            job.run, self._answered = request.run, None
            # A run asks one thing at a time, so it has given up on what it asked before.
            for old in [*self.jobs]:
                if old.run == job.run or old.context.run_id == job.context.run_id:
                    self.drop(old, "the coordinator has sent newer work")
            if len(self.jobs) < _MOST_WAITING:
                self.jobs.append(job)
            else:
                self._post(job, self._at_gate(job, MemoryError("Too many runs are waiting.")))

    def drop(self, job: Job, why: str) -> None:
        log.info("Dropped the request %s, since %s.", wire.header(job.content, "kind"), why)
        self._interrupt(job)
        self.jobs.remove(job)

    def work(self, seconds: float) -> None:
        """Move the first job on, waiting at most that long for its reply."""
        if (withdrawn := self._withdrawals()) != self._withdrawn:
            self._withdrawn, self._answered, self.outbox = withdrawn, None, []
            if self.jobs:
                self._interrupt(self.jobs[0])
            self.close()  # it may hold that person's speech in memory
        if not self.jobs:
            if time.monotonic() - self._last_used > _IDLE_SECONDS:
                self._answered = None
                self.close()
            time.sleep(seconds)
            return
        job, self._last_used = self.jobs[0], time.monotonic()
        try:
            job.reply = self._advance(job, seconds)
        except (InputError, OSError, MemoryError, WorkerDiedError) as error:
            self._interrupt(job)
            job.reply = self._at_gate(job, error)
        if job.reply is not None:
            self._answered, job.content = self.jobs.pop(0), RecordDict()
            self._post(job, job.reply)

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def _advance(self, job: Job, seconds: float) -> RecordDict | None:
        if job.began is None or not self._worker:
            if (left := self._ledger(job).seconds_left) <= 0:
                raise LimitError("max-hours")
            if not (self._worker and self._worker.alive):
                self.close()
                self._worker = Worker(self._policy_file)
            log.info("Working on %s for the run %r.", wire.header(job.content, "kind"), job.run)
            job.began, job.deadline = time.monotonic(), time.monotonic() + left
            self._worker.begin(job.content, job.context)
        if (reply := self._worker.reply(seconds)) is None and time.monotonic() > job.deadline:
            raise LimitError("max-hours")
        return reply

    def _interrupt(self, job: Job) -> None:
        """A killed worker cannot charge its own time."""
        if job.began is None:
            return
        self.close()
        spent, job.began = time.monotonic() - job.began, None
        try:
            self._ledger(job).charge(seconds=spent)
        except (InputError, OSError) as error:  # the gate then refuses the next request too
            log.error("The run's time could not be recorded: %s", error)

    def _ledger(self, job: Job) -> Ledger:
        return Ledger(self.policy, job.run, job.context.run_id)

    def _withdrawals(self) -> int | None:
        try:
            return (self.policy.records / consent.FILE).stat().st_mtime_ns
        except OSError:  # there is none, or else the gate will fail to read it and say so
            return None

    def _at_gate(self, job: Job, refusal: Exception | None) -> RecordDict:
        tickets = {*(other.ticket for other in self.jobs), *(ticket for ticket, _ in self.outbox)}
        return gate.answer(
            job.content, job.context, installed=True, working_on=tickets, refusal=refusal
        )

    def _post(self, job: Job, reply: RecordDict) -> None:
        self.outbox.append((job.ticket, Message(reply, reply_to=job.header)))


def _request_in(content: RecordDict) -> Request | None:
    """None for anything else, which the gate answers or refuses without the worker."""
    try:
        body = wire.body_of(content)
    except wire.ProtocolError:
        return None
    return body if isinstance(body, Request) else None
