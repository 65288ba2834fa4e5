"""The run folder, which is never overwritten: it is new, or it is resumed as the same run."""

import itertools
import platform
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fcpfl_app import __version__
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import content_hash, read_versioned, write_atomically, write_versioned
from fcpfl_app.base.writable import check_writable
from fcpfl_app.config import layers as configuration
from fcpfl_app.config.keys import Config
from fcpfl_app.config.presets import FORMAT_1, Layer
from fcpfl_app.coordinator import progress
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.recognition.method import Catalogue

CONFIG, LOG, CHOICE = "config.toml", "flower.log", "backbone.json"
PRIVACY, TRACKING = "privacy.json", "tracking"
DISK_FULL = "The coordinator's disk is full. Free some space: the checkpoints are whole."
APP_LOCK, LAUNCHER_LOCK = ".lock", ".launcher.lock"
_DATA, _DATA_FORMAT, _ASSIGNMENT_FORMAT = "data.json", 1, 1
# These change where a run happens or add to it. Data and models are compared by content.
_FREE_ON_RESUME = {"out", "resume", "manifest", "backbone", "device", "cache-gb", "min-sites"}
_FREE_ON_RESUME |= {"method", "methods", "group-by", "quorum", "round-timeout", "rejoin-timeout"}
_FREE_ON_RESUME |= {"personalise", "site-phrases", "vad", "tracking", "tracking-server"}
_MAY_RISE = ("rounds", "max-rounds", "repeats", "trials", "test-seeds")
_MORE_NOISE = {*_MAY_RISE, "method", "methods"}
_CHOSEN = ("backbone", "language")  # "auto" stays what it was when the run began
_FEDERATION, _FEDERATION_FORMAT = "federation.json", 1
_NOW_READ = " If you have upgraded fcpfl since, see the manual's page on upgrading."


def unused(stem: Path) -> Path:
    names = itertools.chain([stem.name], (f"{stem.name}-{n}" for n in itertools.count(2)))
    return next(path for name in names if not (path := stem.with_name(name)).exists())


def check_place(folder: Path) -> None:
    """Before anything in it is looked at, since even that may be forbidden."""
    with suppress(OSError):  # the next check names the cause
        if folder.is_file():
            raise InputError(f"{folder} is a file. Choose a new folder for the run.")
    check_writable(folder)


def resolve(layers: Sequence[Layer], catalogue: Catalogue) -> Config:
    """A resumed run starts from its stored config, since the defaults may have changed."""
    given = {key: value for layer in layers for key, value in layer.items()}
    stored = Path(str(given.get("out", ""))) / CONFIG
    if given.get("resume") is True and given.get("out") and stored.exists():
        # Simulated sites read the manifest from Flower's run config, so it must be given again.
        layers = [configuration.read_layer(stored) | {"manifest": ""}, *layers]
    return configuration.resolve(layers, catalogue)


def _saved(folder: Path) -> Config:
    stored = configuration.read_layer(folder / CONFIG)
    old = FORMAT_1 if stored.pop("format", None) == 1 else {}
    return Config.model_validate({**configuration.defaults(), **old, **stored})


def _rises(folder: Path, key: str, before: Any, now: Any) -> bool:
    if key not in _MAY_RISE or now == "auto":
        return False
    if before != "auto":
        return bool(now > before)
    trained = folder.glob("**/checkpoints/*/repeat-*/round-*")
    if now < (done := max((int(path.name.split("-")[1]) for path in trained), default=0)):
        raise InputError(
            f"The run in {folder} has trained {done} rounds already, so set rounds to {done} or "
            "more, or raise max-rounds."
        )
    return True


def _file_fingerprints(config: Config) -> dict[str, str]:
    try:
        return {f"the {key} file": content_hash(p) for key, p in config.decoder_files.items()}
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}), so restore it or give its path."
        ) from error


def check(folder: Path, config: Config) -> Config:
    """Refuse what would lose or mix up work. A resumed run keeps the methods that it has."""
    check_place(folder)
    if not (folder / CONFIG).exists():
        names = {path.name for path in folder.glob("*") if not path.match(".*.part")}
        early = {APP_LOCK, LAUNCHER_LOCK, LOG, CHOICE, PRIVACY, progress.FILE, _FEDERATION}
        if names - early - {TRACKING}:
            raise InputError(f"{folder} is not empty and holds no run. Choose a new folder.")
        return config
    if not config.resume:
        raise InputError(f"{folder} already holds a run. Add --resume, or choose a new folder.")
    saved = _saved(folder)
    before = saved.model_dump(by_alias=True)
    chosen = {key: before[key] for key in _CHOSEN if getattr(config, key) == "auto"}
    config = config.model_copy(update=chosen)
    files = config.decoder_files.keys() & saved.decoder_files.keys()
    for key, value in config.values().items():
        allowed = key in _FREE_ON_RESUME | files or _rises(folder, key, before[key], value)
        if config.dp_epsilon and key in _MORE_NOISE:  # the noise was set for the first plan
            allowed = False
        if value != before[key] and not allowed:
            raise InputError(
                f"The run in {folder} has {key} = {before[key]!r}, not {value!r}. "
                "Resume it unchanged, or choose a new folder."
            )
    check_data(folder, _file_fingerprints(config))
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


def wait_until_free(folder: Path) -> None:
    """A ServerApp that has been told to stop takes some seconds to end."""
    with suppress(Timeout), FileLock(folder / APP_LOCK, timeout=30):
        pass


def _fingerprints(folder: Path) -> dict[str, str]:
    path = folder / _DATA
    return read_versioned(path, _DATA_FORMAT)["fingerprints"] if path.exists() else {}


def check_data(folder: Path, fingerprints: dict[str, str]) -> None:
    """A site may be away or new. What was there before and is there now must be the same."""
    before = _fingerprints(folder)
    if changed := sorted(k for k, now in fingerprints.items() if before.get(k, now) != now):
        upgraded = _NOW_READ if any("data" in name for name in changed) else ""
        raise InputError(
            f"These have changed since the run in {folder} began: {', '.join(changed)}. "
            f"Restore them, or choose a new folder.{upgraded}"
        )


def record_data(folder: Path, fingerprints: dict[str, str]) -> None:
    content = {"fingerprints": _fingerprints(folder) | fingerprints}
    write_versioned(folder / _DATA, _DATA_FORMAT, content)


def save_config(folder: Path, config: Config) -> None:
    """With the content of the files that it names, which may move but not change."""
    check_data(folder, files := _file_fingerprints(config))
    write_atomically(folder / CONFIG, config.to_toml())
    record_data(folder, files)


def begin(
    folder: Path, config: Config, fingerprints: dict[str, str], utterances: Iterable[Utterance]
) -> None:
    """From here on the folder holds a run."""
    save_config(folder, config)
    record_data(folder, fingerprints)
    rows = [{"row": u.row.number, "site": u.row.site, "split": u.row.split} for u in utterances]
    write_versioned(folder / "assignment.json", _ASSIGNMENT_FORMAT, {"rows": rows})


def remove_partial_files(folder: Path) -> None:
    """What a killed run was in the middle of writing."""
    for path in folder.glob(".*.part"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _federation(folder: Path) -> dict[str, Any]:
    path = folder / _FEDERATION
    if not path.exists():
        return {"id": uuid.uuid4().hex[:8], "members": [], "incidents": []}
    return read_versioned(path, _FEDERATION_FORMAT)


def name_at_sites(folder: Path) -> str:
    """With an id, so that a later run of the same name does not replace the sites' copies."""
    content = {"name": folder.name} | _federation(folder)
    write_versioned(folder / _FEDERATION, _FEDERATION_FORMAT, content)
    return f"{content['name']}-{content['id']}"


def members(folder: Path) -> list[str]:
    """The real sites that have taken part so far."""
    return list(_federation(folder)["members"]) if (folder / CONFIG).exists() else []


def add_members(folder: Path, names: Iterable[str]) -> None:
    content = _federation(folder) | {"members": sorted({*members(folder), *names})}
    write_versioned(folder / _FEDERATION, _FEDERATION_FORMAT, content)


def incidents(folder: Path) -> list[dict[str, str]]:
    return list(_federation(folder)["incidents"])


def add_incident(folder: Path, site: str, during: str, text: str) -> None:
    content = _federation(folder)
    content["incidents"].append({"site": site, "during": during, "text": text})
    write_versioned(folder / _FEDERATION, _FEDERATION_FORMAT, content)


def versions(*libraries: str) -> dict[str, str]:
    own = {"fcpfl": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}
