"""A model's folder by its name on the Hugging Face Hub."""

import errno
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import followed
from fcpfl_app.speech.backbone import weight_files
from fcpfl_app.speech.stock import STOCK

# A model needs one file of each group.
_DESCRIBED_BY = (
    ("vocab.json", "tokenizer.json"),
    ("tokenizer_config.json",),
    ("preprocessor_config.json", "processor_config.json"),
)
_SMALL_FILES = (
    *("generation_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("merges.txt", "normalizer.json", *(name for group in _DESCRIBED_BY for name in group)),
)
# The first kind that a model has is enough. Many keep the same weights in other forms as well.
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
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
        return not followed(Path(name).expanduser()).is_dir() and _cached(name) is None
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
        folder = _fetch(name, "config.json", None, download).parent
        for file in _SMALL_FILES:
            _fetch_if_there(name, file, folder.name, download)
    check_type(folder)
    with _explained(name, download):
        for kind in _WEIGHTS:
            if not _has_weights(folder):
                _fetch_weights(name, kind, folder, download)
        if not _has_weights(folder):
            raise FileNotFoundError(folder)
    return folder


def folder_with(name: str, files: Sequence[str], download: bool) -> Path:
    """For a model that is these files and no more. Nothing is fetched if they are all here."""
    from huggingface_hub import try_to_load_from_cache

    with _explained(name, download, "sentence model"):
        cached = [try_to_load_from_cache(name, file) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        folder = _fetch(name, files[0], None, download).parent
        for file in files[1:]:
            _fetch(name, file, folder.name, download)
    return folder


def _fetch_weights(name: str, kind: str, folder: Path, download: bool) -> None:
    _fetch_if_there(name, kind, folder.name, download)
    if kind.endswith(".json") and (folder / kind).exists():
        shards = json.loads((folder / kind).read_bytes())["weight_map"].values()
        for shard in sorted(set(shards)):
            _fetch(name, shard, folder.name, download)


def _fetch_if_there(name: str, file: str, commit: str, download: bool) -> None:
    """No model has every file. A lost connection is another error, and is raised."""
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        _fetch(name, file, commit, download)
    except EntryNotFoundError as error:
        # The client wraps a mirror's plain 404 in the error that it gives for a lost connection.
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if download and not (
            isinstance(answer, HfHubHTTPError) and answer.response.status_code == 404
        ):
            raise


def _fetch(name: str, file: str, commit: str | None, download: bool) -> Path:
    """By name, as transformers does it, since some mirrors serve files that they cannot list."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    with _without_telemetry():
        path = hf_hub_download(
            name, file, revision=commit, local_files_only=not download, tqdm_class=Silent
        )
    return Path(str(path))


@contextmanager
def _explained(name: str, download: bool, kind: str = "backbone") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises OS, value and HTTP errors of many kinds
        if not download:
            raise InputError(
                f"The {kind} {name!r} is not on this machine, so run `fcpfl deploy download "
                f"{'--sentences ' * (kind != 'backbone')}{name}` or give its folder."
            ) from error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NotDownloaded(
                f"The disk is too full to download {name}, so free some space or set HF_HOME to "
                "a folder on another disk."
            ) from error
        raise NotDownloaded(
            f"The {kind} {name!r} is not a folder and could not be downloaded "
            f"({type(error).__name__}), so check the name and the connection, or give a folder."
        ) from error
