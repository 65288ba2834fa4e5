"""One run of the ServerApp, with its outcome left in the run folder for the launcher."""

import errno
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import write_versioned
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import protection, run_folder
from fcpfl_app.coordinator.courier import Courier
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.tracking import Tracker
from fcpfl_app.corpus.splits import LEAVE_ONE_OUT
from fcpfl_app.metrics.results import RESULTS, RESULTS_FORMAT, parse_results
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.report.page import summary, write_report

Deliver = Callable[[dict[str, Any]], None]


def run(grid: Grid, config: Config, catalogue: Catalogue, *, deployed: bool = False) -> None:
    """`deployed` is whether the grid leads to real hospitals, over a network that can fail."""
    folder = Path(config.out or run_folder.unused(Path("runs/flwr"))).resolve()
    config = run_folder.check(folder, config.model_copy(update={"out": str(folder)}))
    with run_folder.locked(folder):
        run_folder.remove_partial_files(folder)
        progress, tracker = Progress(folder), Tracker()
        progress.on_round = tracker.round
        try:
            tracker.start(config, progress.say)
            progress.update(activity="Waiting for the sites")
            if deployed:
                grid = Courier(grid, config.rejoin_timeout, progress.say)
            nodes = NodeDirectory(grid, progress)
            nodes.wait_for(config.sites_to_start, run_folder.members(folder))
            if config.min_speakers > 1 and not nodes.simulated:
                progress.say(
                    "min-speakers has no effect here: each real site's policy sets its own."
                )
            protection.settle(nodes, config, catalogue)
            found, deliver = _study(nodes, config, catalogue)
            _write(folder, found, progress)
            if not nodes.simulated:
                progress.update(activity="Sending each site its copy")
                try:
                    deliver(found)
                except RunError as error:  # the run itself is complete
                    progress.say(
                        f"Warning: not every site has its copy. Resume to send it. {error}"
                    )
                _write(folder, found, progress)
        except Exception as error:
            with suppress(OSError):  # on a full disk, the launcher works out the cause itself
                progress.update(error=_explain(error), bad_input=isinstance(error, InputError))
                tracker.close(None)
            raise
        tracker.close(results := parse_results(found))
        for line in summary(results):
            progress.say(line)
        progress.say(f"The report and the results are in {folder}")
        progress.update(finished=True)


def _write(folder: Path, found: dict[str, Any], progress: Progress) -> None:
    found["incidents"] = run_folder.incidents(folder)
    write_versioned(folder / RESULTS, RESULTS_FORMAT, found)
    write_report(folder, parse_results(found), progress.say_once)


def _study(
    nodes: NodeDirectory, config: Config, catalogue: Catalogue
) -> tuple[dict[str, Any], Deliver]:
    """Each task's modules are imported when chosen, since screening can do without torch."""
    if config.task == "screening":
        from fcpfl_app.coordinator.screening.study import ScreeningStudy

        screening = ScreeningStudy(nodes, config)
        return screening.run(), screening.deliver
    from fcpfl_app.coordinator.recognition import choice, folds, settling, sweep
    from fcpfl_app.coordinator.recognition.study import Study
    from fcpfl_app.speech import hardware

    hardware.tune_memory(huge_pages=False)
    config = settling.with_backbone(nodes, config, catalogue)
    if config.sweep:
        study, found = sweep.run(nodes, config, catalogue)
    else:
        config = settling.for_study(nodes, config, catalogue)
        settling.announce_time(nodes, config)
        if config.split_by == LEAVE_ONE_OUT:
            study, found = folds.run(nodes, config, catalogue)
        else:
            study = Study(nodes, config, catalogue)
            found = study.run()
    name = found["config"]["backbone"]  # in a sweep, that of the chosen value
    named = choice.Choice(name=name, reason="The run's settings name it.")
    found["backbone"] = (choice.recorded(Path(config.out), name) or named).model_dump()
    study.export(Path(config.out) / MODEL)
    return found, study.deliver


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return run_folder.DISK_FULL
    return f"The coordinator failed ({type(error).__name__}: {error})."
