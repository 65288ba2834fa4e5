"""The device, the precision and the allocator."""

import ctypes
import gc
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from fcpfl_app.base.errors import NO_GPU, InputError
from fcpfl_app.speech import int8
from fcpfl_app.speech.memory import WORKERS_PER_CARD

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


_switching, _callers_settings = threading.Lock(), list[tuple[bool, bool]]()


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(NO_GPU)
    return torch.device(name)


def uses_int8(precision: str, device: torch.device) -> bool:
    """Where it is not native, "int8" is "auto"."""
    return precision == "int8" and int8.is_native(device)


def on_device(values: Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would make the host wait for all that the GPU has queued."""
    return (values.pin_memory() if device.type == "cuda" else values).to(device, non_blocking=True)


def card_gigabytes(device: torch.device) -> float:
    """This process's share of its GPU's memory, or 0 on the CPU."""
    if device.type != "cuda":
        return 0.0
    total = torch.cuda.get_device_properties(device).total_memory
    return float(total / 1e9 * _share_of_card())


def _share_of_card() -> float:
    return 1 / int(os.environ.get(WORKERS_PER_CARD, 1))


def keep_to_share_of_card() -> None:
    """Or one worker's allocator could keep memory that another needs."""
    if _share_of_card() < 1 and torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(_share_of_card())


def trains_in_bf16(precision: str, device: torch.device) -> bool:
    """With "auto", only where bf16 is native: emulated, it is slower than fp32."""
    if precision in ("bf16", "fp32") or uses_int8(precision, device):
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if not hasattr(torch.cpu, "get_capabilities"):  # older releases of PyTorch
        return bool(torch.cpu._is_avx512_bf16_supported())
    found = torch.cpu.get_capabilities()
    return any(found.get(flag) for flag in ("avx512_bf16", "amx_bf16", "bf16"))


@contextmanager
def exact_fp32(device: torch.device) -> Iterator[None]:
    """cuDNN rounds fp32 convolutions by default, so that a GPU's scores would not be a CPU's.

    Its attention is switched off too, since that plans anew for each length of batch. The switches
    are the whole process's. The last thread to leave puts them back.
    """
    if device.type != "cuda":
        yield
        return
    with _switching:
        cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
        _callers_settings.append((cudnn.allow_tf32, cuda.cudnn_sdp_enabled()))
        cudnn.allow_tf32 = False
        cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _switching:
            cudnn.allow_tf32, attention = _callers_settings.pop()
            cuda.enable_cudnn_sdp(attention)


def tune_memory(huge_pages: bool = True) -> None:
    """It changes the whole process, so only the command and Flower's apps call it.

    Linux refills huge pages that were freed, so they suit only a process that keeps its model.
    """
    # oneDNN keeps a kernel for each input length, and a thousand of them pinned over 2 GB.
    # A bf16 step uses about 30, and with fewer each layer would compile them again.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "48")
    if huge_pages:  # a step reads every weight once, which they make a tenth faster
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # By default glibc unmaps each large tensor, and faulting pages back in costs about 25%.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
