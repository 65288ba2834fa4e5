"""From what a caller asks for to the config of one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.base.files import absolute
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import read_layer, resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.coordinator import run_folder
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.recognition.method import Catalogue


@dataclass(frozen=True)
class RunRequest:
    task: str
    manifest: Path | None  # without it or a SuperLink, the run is on the demo corpus
    out: Path
    layers: Sequence[Layer]
    resume: bool
    superlink: str | None = None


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
    config = resolve([*saved, *request.layers, {**fixed, **chosen}], catalogue)
    if usual_methods and not config.methods:
        config = resolve([config.values(), {"methods": usual_methods}], catalogue)
    located = config.model_copy(update={"backbone": backbone_path(config.backbone)})
    return run_folder.check(out, located)


def backbone_path(backbone: str) -> str:
    """Flower's processes have another working folder and home, so a path must be absolute."""
    folder = Path(backbone).expanduser()
    return str(folder.resolve()) if folder.is_dir() else backbone
