"""Which device a site will use, in words, and why not its GPU if it has one."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class Description:
    sentence: str
    usable: bool = True  # False if work on the chosen device would fail
    idle_gpu: bool = False


def _has_nvidia_card() -> bool:
    """From the bus, since a card without a driver is invisible to everything else."""
    return any(
        (device / "vendor").read_text().strip() == _NVIDIA
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _PCI.glob("*")
    )


def _why_unseen(said: list[str]) -> str:
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is a build without CUDA, so install one with it"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it, so unset that, or ask Slurm for a GPU"
    reason = f" ({said[0].splitlines()[0]})" if said else ""
    return (
        f"PyTorch cannot reach it{reason}, so install an NVIDIA driver for CUDA "
        f"{torch.version.cuda}, and give any container the GPU"
    )


def describe(choice: str) -> Description:
    """`choice` is the policy's `device`."""
    threads = torch.get_num_threads()
    cpu = f"This node works on the CPU, with {threads} thread{'s' * (threads > 1)}."
    if choice == "cpu":
        return Description(f"{cpu} The policy asks for that.")
    with warnings.catch_warnings(record=True) as caught:  # how PyTorch reports an old driver
        warnings.simplefilter("always")
        seen = torch.cuda.is_available()
    if seen:
        try:
            torch.ones(1, device="cuda").add(1).item()
        except RuntimeError as error:
            return Description(
                f"PyTorch sees a GPU and cannot compute on it ({str(error).splitlines()[0]}). Free "
                'it, install a PyTorch that supports it, or set device = "cpu" in the policy.',
                usable=False,
            )
        card = torch.cuda.get_device_properties(0)
        return Description(
            f"This node works on the GPU {card.name}, with {card.total_memory / 1e9:.0f} GB."
        )
    why = ""
    if _has_nvidia_card():
        why = f" An NVIDIA GPU is present, but {_why_unseen([str(w.message) for w in caught])}."
    if choice == "cuda":
        return Description(f'The policy has device = "cuda", and no GPU is usable.{why}', False)
    return Description(cpu + why, idle_gpu=bool(why))
