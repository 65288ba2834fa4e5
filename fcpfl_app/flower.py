"""FCPFL in a ServerApp of your own. docs/how-to/flower-strategy.md shows how.

Only the names in `__all__` are public, with the members that the page lists.
"""

from dataclasses import fields
from pathlib import Path

from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid

from baselines import METHODS
from fcpfl_app.api.arguments import PathLike, as_layer, as_path
from fcpfl_app.api.boundary import public_call
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.hashes import stored_hashes
from fcpfl_app.base.writable import check_new
from fcpfl_app.coordinator import protection, run_folder
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import settling
from fcpfl_app.coordinator.recognition.exporting import Exporter
from fcpfl_app.coordinator.recognition.model import FederatedModel
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.coordinator.recognition.study import Study
from fcpfl_app.corpus.splits import LEAVE_ONE_OUT

__all__ = ["FcpflStrategy", "PreparedStudy", "prepare"]

# The caller's own loop decides these, or the run config does.
_NOT_HERE: tuple[str, ...] = (
    "task",
    "manifest",
    "methods",
    "sweep",
    "repeats",
    "rounds",
    "max-rounds",
)
_NOT_HERE += ("personalise", "site-phrases", "dp-epsilon")


class PreparedStudy(Setup):
    """The sites, the clusters and the warmed-up model, ready for `FcpflStrategy`.

    Attributes:
        initial_arrays: Every cluster's model after the warm-up.
    """

    def __init__(self, exporter: Exporter, initial_arrays: ArrayRecord) -> None:
        setup = exporter.setup
        super().__init__(
            **{f.name: getattr(setup, f.name) for f in fields(setup) if f.name != "step"}
        )
        self._exporter, self.initial_arrays = exporter, initial_arrays

    def export(self, arrays: ArrayRecord, folder: PathLike) -> Path:
        """Write a model that `fcpfl_app.load` and the commands can use.

        Args:
            arrays: The arrays of a strategy's result.
            folder: A folder that does not exist yet.

        Returns:
            The folder.

        Raises:
            InputError: The folder exists, or the arrays are not this study's.
            RunError: The model could not be written.
        """
        with public_call():
            check_new(path := as_path(folder, "folder"))
            if _shapes(arrays) != _shapes(self.initial_arrays):
                raise InputError("The arrays are not this study's. Give those of its result.")
            self._exporter.export(FederatedModel.of_record(self.layout, arrays), path)
            return path


def _shapes(arrays: ArrayRecord) -> set[tuple[str, tuple[int, ...]]]:
    return {(key.partition("/")[2], tuple(array.shape)) for key, array in arrays.items()}


def prepare(grid: Grid, context: Context, *, out: PathLike, **keys: object) -> PreparedStudy:
    """Enrol the sites, find the clusters, warm the recogniser up and route the sites' speech.

    Args:
        grid: The ServerApp's grid. Its nodes must run `fcpfl_app.client_app:app`.
        context: The ServerApp's context. Its run config's `manifest` is the manifest.
        out: A new folder for the config, the warm-up and the simulated sites' own files.
        **keys: Config keys, with underscores for hyphens, such as `method` or `clusters`.

    Returns:
        The study, to be given to `FcpflStrategy`.

    Raises:
        InputError: The manifest, its audio, `out` or a setting is wrong.
        RunError: Too few sites answered, or the warm-up failed.
    """
    with public_call():
        layer, folder = as_layer(keys), as_path(out, "out").resolve()
        if unused := [key for key in _NOT_HERE if key in layer]:
            raise InputError(f"prepare does not take {unused[0]}. Leave it out.")
        fixed = {"manifest": str(context.run_config.get("manifest", "")), "out": str(folder)}
        config = run_folder.check(folder, run_folder.resolve([layer, fixed], METHODS))
        if config.split_by == LEAVE_ONE_OUT:
            raise InputError(
                f"{LEAVE_ONE_OUT} needs a study for each speaker. Choose another split-by."
            )
        if not METHODS[config.method].joins:
            joining = ", ".join(name for name, method in METHODS.items() if method.joins)
            raise InputError(
                f"{config.method} averages no sites' updates. Choose one of {joining}."
            )
        with run_folder.locked(folder), stored_hashes(cache_root()):
            nodes = NodeDirectory(grid, Progress(folder))
            nodes.wait_for(config.sites_to_start, run_folder.members(folder))
            protection.settle(nodes, config, METHODS)
            config = settling.for_study(
                nodes, settling.with_backbone(nodes, config, METHODS), METHODS
            )
            exporter, model = Study(nodes, config, METHODS).prepare()
        return PreparedStudy(exporter, model.record())
