"""The thread that keeps a node connected, and says when it is not."""

import logging
import threading
import time
from pathlib import Path

from fcpfl_app.node import status
from fcpfl_app.node.faults import Fault, wrong_clock
from fcpfl_app.node.fleet import SILENCE_SECONDS, Fleet

log = logging.getLogger("flwr")
_BEAT_SECONDS = 3
# The SuperLink refuses a node that has crashed just as it refuses a stranger, but only for a while.
_REFUSED_SECONDS = SILENCE_SECONDS + 15


class Heartbeat(threading.Thread):
    """It ends only on a fault that waiting cannot cure, which is then in `fatal`."""

    def __init__(self, fleet: Fleet, records: Path) -> None:
        super().__init__(daemon=True)
        self.connected, self.stopping = threading.Event(), threading.Event()
        self.fatal = "The node's heartbeat has failed. The reason is above."
        self._fleet, self._records = fleet, records

    def run(self) -> None:
        cause, since, ever, warned = "", time.monotonic(), False, False
        while not self.stopping.is_set():
            try:
                self._fleet.beat()
            except Fault as fault:
                self.connected.clear()
                self._report(fault)
                waited = time.monotonic() - since if fault.cause == cause else 0
                # Once the certificate has matched, a wrong one is probably a proxy's, and passes.
                if (fault.cause == "certificate" and not ever) or (
                    fault.cause == "refused" and waited > _REFUSED_SECONDS
                ):
                    self.fatal = str(fault)
                    return
                if fault.cause != cause:
                    log.warning("%s This node keeps trying.", fault)
                    cause, since = fault.cause, time.monotonic()
            else:
                if not self.connected.is_set():
                    log.info("Connected to the coordinator at %s.", self._fleet.address)
                if (clock := wrong_clock(self._fleet.clock_error)) and not warned:
                    log.warning("%s", clock)
                cause, ever, warned = "", True, warned or bool(clock)
                self._report(None)
                self.connected.set()
            self.stopping.wait(_BEAT_SECONDS)

    def _report(self, fault: Fault | None) -> None:
        connection = status.Connection(
            problem=str(fault) if fault else None,
            cause=fault.cause if fault else None,
            clock_error=self._fleet.clock_error,
        )
        try:
            status.report(self._records, connection)
        except OSError as error:  # the health check then finds the file stale
            log.error("%s cannot be written (%s).", self._records, error.strerror)
