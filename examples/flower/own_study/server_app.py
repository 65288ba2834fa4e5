"""Train with FcpflStrategy, and export the model."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fcpfl_app.flower import FcpflStrategy, prepare

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    out = Path(str(config["out"]))
    study = prepare(grid, context, out=out, backbone=config["backbone"], clusters=2)

    strategy = FcpflStrategy(study)
    result = strategy.start(grid, study.initial_arrays, num_rounds=int(config["num-rounds"]))

    study.export(result.arrays, out / "model")
