"""Whether a run has its sites set dev rows aside from training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.coordinator.recognition.plans import splits_for
from fcpfl_app.corpus.dev_rows import set_aside

_FILE, _FORMAT = "checkpoints/splits.json", 1


def with_dev_rows(inputs: Inputs, config: Config, sweep: Sequence[Config] = ()) -> Inputs:
    """A run keeps the splits that it began with, even if it is resumed with fixed rounds.

    The points of a `sweep` all decide alike, or their scores would not compare.
    """
    path = Path(config.out) / _FILE
    if path.exists():
        needed = bool(read_versioned(path, _FORMAT)["dev_from_train"])
    elif any(path.parent.glob("**/round-*")):
        needed = False  # an earlier release began it, and trained on all the training rows
    elif any(each.personalise != "none" for each in (config, *sweep)):
        needed = True
    elif sweep:
        needed = any(
            point.rounds == "auto" or (point.decoder == "beam" and point.language_model != "none")
            for point in sweep
        )
    else:
        needed = config.rounds == "auto" or len(inputs.decoder.candidates()) > 1
    inputs = replace(inputs, dev_from_train=needed)
    rows, _ = set_aside(inputs.rows, splits_for(config, inputs), config.min_speakers)
    return replace(inputs, rows=rows)


def record(inputs: Inputs, folder: Path) -> None:
    write_versioned(folder / _FILE, _FORMAT, {"dev_from_train": inputs.dev_from_train})
