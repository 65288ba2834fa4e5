"""A cohort as a Flower Grid, so that Flower's own loop gets its waves and its quorum."""

from collections.abc import Iterable

from flwr.app import Message
from flwr.serverapp import Grid

from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.forwarding_grid import ForwardingGrid


class CohortGrid(ForwardingGrid):
    def __init__(self, grid: Grid, cohort: Cohort) -> None:
        super().__init__(grid)
        self._cohort = cohort

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        """The messages are built and sent as the replies are read."""
        return self._cohort.send(messages, self._grid, timeout)
