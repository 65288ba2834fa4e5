"""One run of the ServerApp, with its outcome left in the run folder for the launcher."""

from pathlib import Path

from flwr.serverapp import Grid

from fcpfl_app.config import Config
from fcpfl_app.errors import InputError, RunError
from fcpfl_app.federation import run_folder, sweep
from fcpfl_app.federation.progress import Progress
from fcpfl_app.federation.sites import call_roll
from fcpfl_app.federation.study import Study
from fcpfl_app.files import write_versioned
from fcpfl_app.method import Catalogue
from fcpfl_app.report.page import write_report


def run(grid: Grid, config: Config, catalogue: Catalogue) -> None:
    folder = Path(config.out or run_folder.unused(Path("runs/flwr"))).resolve()
    config = run_folder.check(folder, config.model_copy(update={"out": str(folder)}))
    with run_folder.locked(folder):
        run_folder.clear_scraps(folder)
        progress = Progress(folder)
        try:
            progress.update(activity="Waiting for the sites")
            roll = call_roll(grid, config.min_sites)
            if config.sweep:
                found = sweep.run(grid, roll, config, catalogue, progress)
            else:
                study = Study(grid, roll, config, catalogue, progress)
                found = study.run()
                study.export(folder / run_folder.MODEL)
            write_versioned(folder / run_folder.RESULTS, run_folder.RESULTS_FORMAT, found)
            write_report(folder, found)
        except (InputError, RunError) as error:
            progress.update(error=str(error), bad_input=isinstance(error, InputError))
            raise
        except Exception as error:
            progress.update(error=f"The coordinator failed ({type(error).__name__}: {error}).")
            raise
        speech = " on synthetic speech" if found["synthetic"] else ""
        for name, method in found["methods"].items():
            progress.say(f"{name}: test WER {method['wer']:.3f}{speech}")
        progress.say(f"report.html, results.json and the model are in {folder}")
        progress.update(finished=True)
