"""Federated speech recognition for pathological speech.

The names in `__all__` are the Python API, which docs/reference/python-api.md describes. The modules
of this package are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Adaptation",
    "CheckResult",
    "Comparison",
    "Evaluation",
    "Export",
    "InputError",
    "Model",
    "Prediction",
    "ProgressEvent",
    "RecognitionResults",
    "Run",
    "RunError",
    "Score",
    "ScreeningResults",
    "Segment",
    "Transcript",
    "Word",
    "adapt",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "screen",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from fcpfl_app.api import (
        Adaptation,
        CheckResult,
        Comparison,
        Evaluation,
        Export,
        InputError,
        Model,
        Prediction,
        ProgressEvent,
        RecognitionResults,
        Run,
        RunError,
        Score,
        ScreeningResults,
        Segment,
        Transcript,
        Word,
        adapt,
        check,
        compare,
        evaluate,
        export,
        load,
        screen,
        sweep,
        train,
    )
else:
    # On first use, since `fcpfl --help` and every message at a site import this package too.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("fcpfl_app.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
