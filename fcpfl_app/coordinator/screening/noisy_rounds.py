"""The shared networks' latest round under noise. Training them again would spend more epsilon."""

from pathlib import Path

from fcpfl_app.base.files import atomic_folder, read_versioned, write_versioned
from fcpfl_app.base.model_folder import weights_path
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights

_STATE, _FORMAT = "state.json", 1


class NoisyRounds:
    def __init__(self, run: Path) -> None:
        self._folder = run / "checkpoints" / "noisy"

    def restore(self, models: list[Weights]) -> int:
        """Put the stored networks in their places. It returns how many rounds they have had."""
        if not self._folder.exists():
            return 0
        models[:] = [read_weights(weights_path(self._folder, n)) for n in range(len(models))]
        return int(read_versioned(self._folder / _STATE, _FORMAT)["round"])

    def save(self, done: int, models: list[Weights]) -> None:
        with atomic_folder(self._folder) as new:
            for number, model in enumerate(models):
                write_weights(weights_path(new, number), model)
            write_versioned(new / _STATE, _FORMAT, {"round": done})
