"""The node's loop. `fcpfl deploy node` starts it, with Flower's outbound calls switched off."""

import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from flwr.app import RecordDict

from fcpfl_app import __version__
from fcpfl_app.base.code import code_hash
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.node import status
from fcpfl_app.node.desk import Desk, Job
from fcpfl_app.node.faults import Fault
from fcpfl_app.node.fleet import Delivery, Fleet, RunOverError
from fcpfl_app.node.heartbeat import Heartbeat
from fcpfl_app.node.worker import context_of
from fcpfl_app.site.policy import AUTHORITY, NODE_KEY, POLICY, LimitError, read_policy

log = logging.getLogger("flwr")
_BRISK, _SLOW = 0.2, 2.0  # seconds between polls, soon after a message and otherwise
_SOON_SECONDS = 30
_TRIES = 20  # for one transfer, while the heartbeat gets through


class Post:
    """Carries messages between the SuperLink and the desk."""

    def __init__(self, fleet: Fleet, desk: Desk, policy_file: Path) -> None:
        self._fleet, self._desk, self._policy_file = fleet, desk, policy_file
        self._arriving: Delivery | None = None
        self._failures, self._last_message, self._last_check = 0, 0.0, 0.0

    def exchange(self) -> float:
        """It returns how long to wait before the next."""
        try:
            self._send()
            self._receive()
            self._drop_ended_runs()
        except Fault as fault:
            if (failures := self._failures + 1) < _TRIES:
                self._failures = failures
                return _SLOW
            self._give_up(fault)
        except Exception as error:  # what the coordinator sends can be wrong in any way
            self._give_up(error)
        self._failures = 0
        return _BRISK if time.monotonic() - self._last_message < _SOON_SECONDS else _SLOW

    def _give_up(self, error: Exception) -> None:
        """On one message, and not on the study. The coordinator notices, and sends it again."""
        if not isinstance(error, RunOverError):
            log.error("A message could not be passed on (%s: %s)", type(error).__name__, error)
        if self._desk.outbox:
            self._desk.outbox.pop(0)
        else:
            self._arriving = None

    def _send(self) -> None:
        while self._desk.outbox:
            self._fleet.upload(self._desk.outbox[0][1])
            self._desk.outbox.pop(0)
            self._last_message = time.monotonic()

    def _receive(self) -> None:
        self._arriving = delivery = self._arriving or self._fleet.poll()
        if not delivery:
            return
        run_config, refusal = self._fleet.run_config(delivery.run_id), None
        try:
            content = self._fleet.download(delivery, self._desk.policy.max_message_mb * 1e6)
        except LimitError as error:
            content, refusal = RecordDict(), error
        self._arriving, self._last_message = None, time.monotonic()
        context = context_of(self._policy_file, delivery.run_id, run_config)
        self._desk.take(Job(delivery.ticket, delivery.header, content, context), refusal)

    def _drop_ended_runs(self) -> None:
        if time.monotonic() - self._last_check < _SLOW:
            return
        self._last_check = time.monotonic()
        for job in [*self._desk.jobs]:
            try:
                self._fleet.run_config(job.context.run_id)
            except RunOverError:
                self._desk.drop(job, "its run has been stopped")


def serve(folder: Path) -> None:
    policy = read_policy(folder / POLICY)
    fleet = Fleet(policy.superlink, folder / AUTHORITY, folder / NODE_KEY)
    with status.only_node(policy.records):
        log.info("%s runs fcpfl %s, with the hash %s.", policy.site, __version__, code_hash())
        desk, heartbeat = Desk(folder / POLICY), Heartbeat(fleet, policy.records)
        post = Post(fleet, desk, folder / POLICY)
        heartbeat.start()
        try:
            while heartbeat.is_alive():
                pause = post.exchange() if heartbeat.connected.is_set() else _BRISK
                desk.work(pause)
            raise RunError(heartbeat.fatal)
        finally:
            heartbeat.stopping.set()
            desk.close()
            heartbeat.join(_SLOW)  # or its next beat would undo the leaving
            if heartbeat.connected.is_set():
                with suppress(Fault):  # the SuperLink then notices by itself
                    fleet.leave()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(Path(sys.argv[1]))
    except KeyboardInterrupt:
        log.info("The node has stopped.")
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    main()
