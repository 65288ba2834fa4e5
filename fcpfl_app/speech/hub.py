"""A model's folder by its name on the Hugging Face Hub."""

import errno
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech.backbone import weight_files
from fcpfl_app.speech.stock import STOCK

# A model needs one file of each group.
_DESCRIBED_BY = (
    ("vocab.json", "tokenizer.json"),
    ("tokenizer_config.json",),
    ("preprocessor_config.json", "processor_config.json"),
)
_SMALL_FILES = (
    *("config.json", "generation_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("merges.txt", "normalizer.json", *(name for group in _DESCRIBED_BY for name in group)),
)
# The first kind that a model has is enough. Many keep the same weights in other forms as well.
_WEIGHTS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*-of-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
)


class NotDownloaded(InputError):
    pass


def _has_weights(folder: Path) -> bool:
    weights = weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    return len(weights) >= (int(shards[1]) if shards else 1)


def _complete(folder: Path) -> bool:
    """Other tools, and downloads that were cut short, leave only some of a model's files."""
    return _has_weights(folder) and all(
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


def download_notice(name: str) -> str | None:
    """What to say before `name` is fetched. None if it need not be."""
    if not needs_download(name):
        return None
    size = f" ({STOCK[name].weight_bytes / 1e9:.1f} GB)" if name in STOCK else ""
    return f"{name} is not here yet, so it will be downloaded{size}"


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """For the download alone, since the Python API may not change its caller's settings."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def folder_of(name: str, download: bool, check_type: Callable[[Path], object]) -> Path:
    """The model is downloaded only if it is not on this machine.

    `check_type` sees the folder before the weights come, so that a useless model costs little.
    """
    with _explained(name, download):
        if cached := _cached(name):
            return cached
        folder = _fetch(name, _SMALL_FILES, download)
    check_type(folder)
    with _explained(name, download):
        for kind in _WEIGHTS:
            if not _has_weights(folder):
                _fetch(name, kind, download)
        if not _has_weights(folder):  # without a connection, the client gives what it has
            raise FileNotFoundError(folder)
    return folder


def _fetch(name: str, patterns: Sequence[str], download: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    with _without_telemetry():
        folder = snapshot_download(
            name, allow_patterns=list(patterns), local_files_only=not download, tqdm_class=Silent
        )
    return Path(str(folder))


@contextmanager
def _explained(name: str, download: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises OS, value and HTTP errors of many kinds
        if not download:
            raise InputError(
                f"The backbone {name!r} is not on this machine, so run "
                f"`fcpfl deploy download {name}` or give its folder."
            ) from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NotDownloaded(
                f"The disk is too full to download {name}, so free some space or set HF_HOME to "
                "a folder on another disk."
            ) from error
        raise NotDownloaded(
            f"The backbone {name!r} is not a folder and could not be downloaded "
            f"({type(error).__name__}), so check the name and the connection, or give a folder."
        ) from error
