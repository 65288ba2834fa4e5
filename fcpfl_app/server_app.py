"""Flower's entry point for the coordinator."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from baselines import METHODS
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.hashes import stored_hashes
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.register import registered_names
from fcpfl_app.coordinator.run import run

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    # Only the overrides tell a key that the user set from one that a preset may set.
    config = run_folder.resolve([grid.run.override_config], METHODS)
    with stored_hashes(cache_root()):
        run(grid, config, METHODS, deployed=bool(registered_names()))
