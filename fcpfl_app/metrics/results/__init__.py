"""A run's results.json."""

from pathlib import Path
from typing import Any

from fcpfl_app.base.files import read_versioned

RESULTS, RESULTS_FORMAT = "results.json", 1


def read_results(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / RESULTS, RESULTS_FORMAT)
