"""From what a caller asks for to the config of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.base.files import absolute
from fcpfl_app.config.keys import FILE_KEYS, Config, names_file
from fcpfl_app.config.layers import parse_sweep, read_layer, resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.coordinator import run_folder
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.recognition.method import Catalogue

_PATH_KEYS = ("backbone", *FILE_KEYS)


@dataclass(frozen=True)
class RunRequest:
    task: str
    manifest: Path | None  # without it or a SuperLink, the run is on the demo corpus
    out: Path
    layers: Sequence[Layer]
    resume: bool
    superlink: str | None = None
    ray_cluster: str | None = None
    defaults: Layer = field(default_factory=dict)  # under a resumed run's config, and all else


def configure(
    request: RunRequest,
    catalogue: Catalogue,
    report: ProgressCallback,
    chosen: Layer,
    usual_methods: str = "",
) -> Config:
    """`chosen` keys win over the request's. `usual_methods` apply if nothing names any."""
    out, saved = request.out.resolve(), []
    run_folder.check_place(out)
    if request.resume and (out / run_folder.CONFIG).exists():
        saved.append(read_layer(out / run_folder.CONFIG))
    elif request.resume:
        report(ProgressEvent("note", f"{out} holds no run to resume, so a new one starts there."))
    fixed = {
        "task": request.task,
        "manifest": str(absolute(request.manifest)) if request.manifest else "",
        "out": str(out),
        "resume": request.resume,
    }
    config = resolve([request.defaults, *saved, *request.layers, {**fixed, **chosen}], catalogue)
    if usual_methods and not config.methods:
        if config.dp_epsilon:  # each further shared model would take its share of epsilon
            usual_methods = ",".join(dict.fromkeys(["alone", "finetuned", "local", config.method]))
        config = resolve([config.values(), {"methods": usual_methods}], catalogue)
    return run_folder.check(out, _with_absolute_paths(config))


def _with_absolute_paths(config: Config) -> Config:
    """Flower's processes have another working folder and home."""
    values = config.model_dump(by_alias=True)
    values |= {key: _located(key, values[key]) for key in _PATH_KEYS}
    if config.swept_key in _PATH_KEYS:
        key, swept = parse_sweep(config.sweep)
        values["sweep"] = f"{key}={','.join(_located(key, value) for value in swept)}"
    return Config.model_validate(values)


def _located(key: str, text: str) -> str:
    path = Path(text).expanduser()
    if key == "backbone":
        return str(path.resolve()) if text != "auto" and path.is_dir() else text
    return str(absolute(path)) if names_file(key, text) else text
