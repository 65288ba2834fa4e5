"""Stands in for Flower's processes, and leaves the rest of the launcher as it is."""

from contextlib import contextmanager, suppress

from baselines import METHODS
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.coordinator.run import run
from fcpfl_app.launch.simulation import STOPPED
from tests.grid import LocalGrid


@contextmanager
def simulation(config, workers, cluster):
    with suppress(InputError, RunError):  # as under Flower, only the run folder tells of them
        run(LocalGrid.simulating(config.manifest), config, METHODS)
    yield lambda: STOPPED
