"""Flower's entry point for the coordinator."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from baselines import METHODS
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator.run import run

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    # Only the overrides tell a key that the user set from one that a preset may set.
    run(grid, resolve([grid.run.override_config], METHODS), METHODS)
