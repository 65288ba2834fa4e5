"""The run folder, which is never overwritten: it is new, or it is resumed as the same run."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fcpfl_app import config as configuration
from fcpfl_app.config import Config
from fcpfl_app.errors import InputError
from fcpfl_app.federation import progress
from fcpfl_app.files import read_versioned, write_atomically, write_versioned

CONFIG, RESULTS, LOG, MODEL = "config.toml", "results.json", "flower.log", "model"
RESULTS_FORMAT = 1
_LOCK, _DATA, _DATA_FORMAT = ".lock", "data.json", 1
# These change where a run happens or add to it. The data and backbone are compared by content.
_FREE_ON_RESUME = frozenset(
    [
        "out",
        "resume",
        "manifest",
        "backbone",
        "method",
        "methods",
        "device",
        "cache-gb",
        "min-sites",
    ]
)
_MAY_RISE = ("rounds", "repeats")


def unused(stem: Path) -> Path:
    names = itertools.chain([stem.name], (f"{stem.name}-{n}" for n in itertools.count(2)))
    return next(path for name in names if not (path := stem.with_name(name)).exists())


def check(folder: Path, config: Config) -> Config:
    """Refuse what would lose or mix up work. A resumed run keeps the methods that it has."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new folder for the run.")
    if not (folder / CONFIG).exists():
        if folder.exists() and {p.name for p in folder.iterdir()} - {_LOCK, LOG, progress.FILE}:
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
    names = dict.fromkeys([*saved.method_names, *config.method_names])
    if len(names) == 1:
        return config
    return config.model_copy(update={"methods": ",".join(names)})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another run is working in {folder}. Wait for it, or stop it.") from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({error.strerror}). Choose another."
        ) from error
    with lock:
        yield


def begin(folder: Path, config: Config, fingerprints: dict[str, str]) -> None:
    """Record the config and what the data is, or check that the data is still the same."""
    if (folder / _DATA).exists():
        before = read_versioned(folder / _DATA, _DATA_FORMAT)["fingerprints"]
        if changed := sorted(
            k for k in before | fingerprints if before.get(k) != fingerprints.get(k)
        ):
            raise InputError(
                f"These have changed since the run in {folder} began: {', '.join(changed)}. "
                "Restore them, or choose a new folder."
            )
    write_atomically(folder / CONFIG, config.to_toml())
    write_versioned(folder / _DATA, _DATA_FORMAT, {"fingerprints": fingerprints})
