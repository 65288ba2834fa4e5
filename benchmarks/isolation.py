"""Each measurement gets a new process, so that its memory and its allocator's state are its own."""

import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def alone(function: str, *arguments: Any) -> Any:
    """`function` is named as module.function, within this package."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def on_speech(function: str, manifest: str, backbone: str, *arguments: Any) -> Any:
    return alone("isolation._with_speech", function, manifest, backbone, *arguments)


def _call(function: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(f"benchmarks.{function}")(*arguments)


def _with_speech(function: str, manifest: str, backbone: str, *arguments: Any) -> Any:
    from benchmarks import speech

    return _call(function, speech.load(manifest, backbone), *arguments)
