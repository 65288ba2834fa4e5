"""Whether a machine has the memory for a backbone, judged from the size of its weights."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
from safetensors import SafetensorError, safe_open

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech.backbone import Backbone, weight_files

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The variables by which the launcher tells the app how a simulation is spread.
WORKERS, WORKERS_PER_CARD = "FCPFL_WORKERS", "FCPFL_WORKERS_PER_CARD"
_ROOM = 4e9  # for the batches of each worker that shares a card
_USABLE = 0.9  # the operating system keeps the rest
# In multiples of the weights, by tuning. Full tuning adds their gradients and Adam's two moments.
_TRAINING, _LOADING = {"none": 1.0, "lora": 2.45, "full": 6.0}, 1.5
_PROCESS_BYTES, _CARD_BYTES = 1e9, 0.5e9  # what the libraries take


class TooLittleMemory(InputError):
    pass


@dataclass(frozen=True)
class Machine:
    memory: float  # in bytes
    cards: tuple[int, ...] = ()  # the memory of each GPU that the run would use
    processes: int = 1  # those that hold PyTorch at one time

    def shortage(self, weight_bytes: int, tuning: str) -> str | None:
        """A clause such as "needs about 8.0 GB of memory ...", or None if there is enough.

        With the tuning "none", the model only transcribes.
        """
        if os.environ.get("FCPFL_MEMORY_CHECK") == "off":  # the estimate can be too high
            return None
        libraries, training = self.processes * _PROCESS_BYTES, _TRAINING[tuning] * weight_bytes
        needs = {"memory": (libraries + training, self.memory)}
        if self.cards:
            on_card = max(weight_bytes, training - weight_bytes)  # no copy is packed for the CPU
            needs = {
                "memory": (libraries + _LOADING * weight_bytes, self.memory),
                "GPU memory": (_CARD_BYTES + on_card, min(self.cards)),
            }
        for kind, (needed, there) in needs.items():
            if needed > there:
                purpose = "run" if tuning == "none" else "train"
                return (
                    f"needs about {needed / 1e9:.1f} GB of {kind} to {purpose} and this machine "
                    f"offers {there / 1e9:.1f} GB"
                )
        return None

    def workers_that_fit(self, weight_bytes: int, tuning: str) -> int:
        """How many simulated sites can work at once on each GPU, or without any on the machine."""
        spare = self.memory - self.processes * _PROCESS_BYTES
        if not self.cards:
            return max(1, int(spare / (_PROCESS_BYTES + _TRAINING[tuning] * weight_bytes)))
        on_card = _CARD_BYTES + _ROOM + _TRAINING[tuning] * weight_bytes
        on_host = _PROCESS_BYTES + _LOADING * weight_bytes
        return max(1, int(min(min(self.cards) / on_card, spare / on_host / len(self.cards))))

    def check(self, name: str, weight_bytes: int, tuning: str) -> None:
        if shortage := self.shortage(weight_bytes, tuning):
            cure = 'set tuning to "lora", ' if tuning == "full" else ""
            cure += 'set device to "cpu", ' if self.cards else ""
            raise TooLittleMemory(
                f"{name} {shortage}, so {cure}choose a smaller backbone or use a larger machine."
            )


def _container_limits() -> Iterator[int]:
    """Those of this process's control group and the groups above it, in either version."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, place = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(place.lstrip("/"))
        for folder in (group, *group.parents):
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            path = _CGROUPS / controllers / folder / file
            if path.exists() and (limit := path.read_text().strip()) != "max":
                yield int(limit)


def host_bytes() -> float:
    """All of it, not what is free now, so that one machine always gives the same answer."""
    return float(min([_USABLE * psutil.virtual_memory().total, *_container_limits()]))


def cards(device: str) -> tuple[int, ...]:
    """It loads PyTorch, unless the device is the CPU."""
    if device == "cpu":
        return ()
    import torch

    count = torch.cuda.device_count() * torch.cuda.is_available()
    return tuple(torch.cuda.get_device_properties(n).total_memory for n in range(count))


def stored_bytes(backbone: Backbone) -> int:
    return sum(path.stat().st_size for path in weight_files(backbone.folder))


def weight_bytes(backbone: Backbone) -> int:
    """In memory, where weights that are stored in 16 bits take 32."""
    return sum(map(_bytes_in_fp32, weight_files(backbone.folder)))


def _bytes_in_fp32(path: Path) -> int:
    """From the file's header. The config's dtype will not do: Parakeet's is not its file's."""
    if path.suffix != ".safetensors":  # only PyTorch can read it, so it is taken to be fp32
        return path.stat().st_size
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return 4 * sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"The weights in {path} cannot be loaded ({error}). Copy them again."
        ) from error


def check(backbone: Backbone, tuning: str, device: str) -> None:
    """For work in this process alone."""
    Machine(host_bytes(), cards(device)).check("The backbone", weight_bytes(backbone), tuning)
