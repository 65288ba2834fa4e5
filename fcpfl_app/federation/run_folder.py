"""The run folder, which is never overwritten: it is new, or it is resumed as the same run."""

import itertools
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fcpfl_app import config as configuration
from fcpfl_app.config import Config
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.errors import InputError
from fcpfl_app.federation import progress
from fcpfl_app.files import read_versioned, write_atomically, write_versioned

CONFIG, RESULTS, LOG, MODEL = "config.toml", "results.json", "flower.log", "model"
RESULTS_FORMAT = 1
APP_LOCK, LAUNCHER_LOCK = ".lock", ".launcher.lock"
_DATA, _DATA_FORMAT, _ASSIGNMENT_FORMAT = "data.json", 1, 1
# These change where a run happens or add to it. The data and backbone are compared by content.
_FREE_ON_RESUME = {"out", "resume", "manifest", "backbone", "device", "cache-gb", "min-sites"}
_FREE_ON_RESUME |= {"method", "methods", "group-by"}
_MAY_RISE = ("rounds", "repeats")


def read_results(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / RESULTS, RESULTS_FORMAT)


def unused(stem: Path) -> Path:
    names = itertools.chain([stem.name], (f"{stem.name}-{n}" for n in itertools.count(2)))
    return next(path for name in names if not (path := stem.with_name(name)).exists())


def check(folder: Path, config: Config) -> Config:
    """Refuse what would lose or mix up work. A resumed run keeps the methods that it has."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new folder for the run.")
    if not (folder / CONFIG).exists():
        names = {path.name for path in folder.glob("*") if not path.match(".*.part")}
        if names - {APP_LOCK, LAUNCHER_LOCK, LOG, progress.FILE}:
            raise InputError(f"{folder} is not empty and holds no run. Choose a new folder.")
        return config
    if not config.resume:
        raise InputError(f"{folder} already holds a run. Add --resume, or choose a new folder.")
    saved = Config.model_validate(
        {**configuration.defaults(), **configuration.read_layer(folder / CONFIG)}
    )
    before = saved.values()
    for key, value in config.values().items():
        allowed = key in _FREE_ON_RESUME or (key in _MAY_RISE and value > before[key])
        if value != before[key] and not allowed:
            raise InputError(
                f"The run in {folder} has {key} = {before[key]!r}, not {value!r}. "
                "Resume it unchanged, or choose a new folder."
            )
    methods = dict.fromkeys([*saved.method_names, *config.method_names])
    if len(methods) == 1:
        return config
    return config.model_copy(update={"methods": ",".join(methods)})


@contextmanager
def locked(folder: Path, name: str = APP_LOCK) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / name).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another run is working in {folder}. Wait for it, or stop it.") from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({error.strerror}). Choose another."
        ) from error
    with lock:
        yield


def check_data(folder: Path, fingerprints: dict[str, str]) -> None:
    if (folder / _DATA).exists():
        before = read_versioned(folder / _DATA, _DATA_FORMAT)["fingerprints"]
        changed = sorted(k for k in before | fingerprints if before.get(k) != fingerprints.get(k))
        if changed:
            raise InputError(
                f"These have changed since the run in {folder} began: {', '.join(changed)}. "
                "Restore them, or choose a new folder."
            )


def begin(
    folder: Path, config: Config, fingerprints: dict[str, str], utterances: Iterable[Utterance]
) -> None:
    """From here on the folder holds a run."""
    write_atomically(folder / CONFIG, config.to_toml())
    write_versioned(folder / _DATA, _DATA_FORMAT, {"fingerprints": fingerprints})
    rows = [{"row": u.row.number, "site": u.row.site, "split": u.row.split} for u in utterances]
    write_versioned(folder / "assignment.json", _ASSIGNMENT_FORMAT, {"rows": rows})


def clear_scraps(folder: Path) -> None:
    """What a killed run was in the middle of writing."""
    for path in folder.glob(".*.part"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
