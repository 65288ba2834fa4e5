"""The device, the precision and the allocator."""

import ctypes
import gc
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fcpfl_app.base.errors import NO_GPU, InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


_switching, _callers_settings = threading.Lock(), list[bool]()


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(NO_GPU)
    return torch.device(name)


def trains_in_bf16(precision: str, device: torch.device) -> bool:
    """With "auto", only where bf16 is native: emulated, it is slower than fp32."""
    if precision != "auto":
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

    The switch is the whole process's. The last thread to leave puts it back.
    """
    if device.type != "cuda":
        yield
        return
    with _switching:
        _callers_settings.append(torch.backends.cudnn.allow_tf32)
        torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        with _switching:
            torch.backends.cudnn.allow_tf32 = _callers_settings.pop()


def tune_memory() -> None:
    """It changes the whole process, so only the command and Flower's apps call it."""
    # oneDNN keeps a kernel for each input length, and a thousand of them pinned over 2 GB.
    # A bf16 step uses about 30, and with fewer each layer would compile them again.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "48")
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
