"""A model's folder by its name on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech.backbone import WEIGHT_FILES, weight_files

# A model needs one file of each group.
_DESCRIBED_BY = (
    ("vocab.json", "tokenizer.json"),
    ("tokenizer_config.json",),
    ("preprocessor_config.json", "processor_config.json"),
)


def _complete(folder: Path) -> bool:
    """Other tools, and downloads that were cut short, leave only some of a model's files."""
    weights = weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    return len(weights) >= (int(shards[1]) if shards else 1) and all(
        any((folder / name).exists() for name in names) for names in _DESCRIBED_BY
    )


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, "config.json")
    return Path(found).parent if isinstance(found, str) and _complete(Path(found).parent) else None


def needs_download(name: str) -> bool:
    """False for a folder, and for a name that the hub would not accept."""
    from huggingface_hub.errors import HFValidationError

    try:
        return not Path(name).expanduser().is_dir() and _cached(name) is None
    except HFValidationError:
        return False


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """For the download alone, since the Python API may not change its caller's settings."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def folder_of(name: str, download: bool) -> Path:
    """The model is downloaded only if it is not on this machine."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    try:
        if cached := _cached(name):
            return cached
        fetch = partial(snapshot_download, name, local_files_only=not download, tqdm_class=Silent)
        with _without_telemetry():
            folder = Path(str(fetch(allow_patterns=["*.json"])))
            for kind in WEIGHT_FILES:
                if not _complete(folder):
                    fetch(allow_patterns=[kind])
    except Exception as error:  # the hub client raises OS, value and HTTP errors of many kinds
        raise InputError(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({type(error).__name__}). Check the name and the connection, or give a folder."
        ) from error
    return folder
