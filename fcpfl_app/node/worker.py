"""The process that answers requests. It keeps the model loaded, and can be killed at any time.

It is the node's child, and the two talk through a pair of sockets that has no address.
"""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from flwr.app import Context, RecordDict

from fcpfl_app.base.code import code_hash
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.hashes import stored_hashes
from fcpfl_app.protocol import wire
from fcpfl_app.site import gate
from fcpfl_app.site.policy import read_policy

log = logging.getLogger("flwr")


class WorkerDiedError(Exception):
    pass


def context_of(policy: Path, run_id: int, run_config: dict[str, Any]) -> Context:
    """Of all the run's config, a hospital reads one key."""
    chosen = {"site-manifest": str(run_config.get("site-manifest", ""))}
    return Context(run_id, 0, {"policy": str(policy)}, RecordDict(), dict(chosen))


def _send(line: Connection, content: RecordDict, **more: Any) -> None:
    """As JSON and bytes. `Connection.send` would pickle."""
    fields, arrays = wire.flatten(content)
    line.send_bytes(json.dumps({"fields": fields, **more}).encode())
    line.send_bytes(arrays)


def _receive(line: Connection) -> tuple[RecordDict, dict[str, Any]]:
    head = json.loads(line.recv_bytes())
    return wire.restore(head.pop("fields"), line.recv_bytes()), head


class Worker:
    def __init__(self, policy: Path) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(policy), str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the node, which then stops this
            )
        self._line = Connection(ours.detach())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _death(self) -> Exception:
        if (code := self._process.wait()) == -9:
            return MemoryError("The system killed the worker, as it does when memory runs out.")
        return WorkerDiedError(f"The worker ended with status {code}.")

    def begin(self, content: RecordDict, context: Context) -> None:
        try:
            _send(self._line, content, run_id=context.run_id, run_config=context.run_config)
        except OSError as error:
            raise self._death() from error

    def reply(self, seconds: float) -> RecordDict | None:
        """None if it is not ready within that time."""
        try:
            return _receive(self._line)[0] if self._line.poll(seconds) else None
        except (EOFError, OSError) as error:
            raise self._death() from error

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._line.close()


def _end_with_the_node() -> None:
    os.read(sys.stdin.fileno(), 1)  # it returns when the node ends, however that happens
    os._exit(0)


def _serve(policy: Path, line: Connection) -> None:
    threading.Thread(target=_end_with_the_node, daemon=True).start()
    code_hash()  # now, in case the files are upgraded while this runs
    from fcpfl_app.speech import devices

    log.info("%s", devices.describe(read_policy(policy).device or "auto").sentence)
    with stored_hashes(cache_root()):
        while True:
            try:
                content, run = _receive(line)
            except EOFError:
                return
            _send(line, gate.answer(content, context_of(policy, **run), installed=True))
            del content


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Connection(int(sys.argv[2])))
