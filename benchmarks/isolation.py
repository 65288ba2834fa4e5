"""Each measurement gets a new process, so that its memory and its allocator's state are its own."""

import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def alone(function: str, *arguments: Any) -> Any:
    """`function` is named as module.function, within this package."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def on_speech(function: str, keys: dict[str, Any], minutes: float, *arguments: Any) -> Any:
    """Its first argument is that much of the speech that these config keys give."""
    return alone("isolation._with_speech", function, keys, minutes, *arguments)


def peak_bytes(process: int) -> int:
    """The resident peak. getrusage's would start from the parent's."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def _call(function: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(f"benchmarks.{function}")(*arguments)


def _with_speech(function: str, keys: dict[str, Any], minutes: float, *arguments: Any) -> Any:
    from benchmarks import speech

    return _call(function, speech.load(keys, minutes), *arguments)
