"""Whether a hospital is ready for a study. Internal: `fcpfl deploy check` is its surface."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from baselines import METHODS
from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import cache_root
from fcpfl_app.config.layers import defaults
from fcpfl_app.config.presets import Layer
from fcpfl_app.corpus import manifest
from fcpfl_app.launch import services
from fcpfl_app.site.checking import findings
from fcpfl_app.site.checking.result import CheckResult, summarise
from fcpfl_app.site.consent import read_withdrawn
from fcpfl_app.site.policy import POLICY, Policy, read_policy
from fcpfl_app.speech import families, memory

_RECORDS_GB = 5  # a copy of a run holds the backbone, and Parakeet's is 2.4 GB


@dataclass(frozen=True)
class Finding:
    topic: str
    state: Literal["ok", "warning", "failed"]
    text: str
    data: CheckResult | None = None


def check_site(folder: Path, layers: list[Layer], on_share: findings.OnShare) -> list[Finding]:
    """Every check is made, whichever of the others fail."""
    policy = read_policy(folder / POLICY)
    manifests = dict.fromkeys([policy.manifest, *policy.manifests.values()])
    checks: list[tuple[str, Callable[[], Iterator[Finding]]]] = [
        *(("data", partial(_data, policy, path, layers, on_share)) for path in manifests),
        ("connection", partial(_connection, folder)),
        ("disk", partial(_disk, policy)),
        ("backbone", partial(_backbones, policy)),
        ("device", partial(_device, policy)),
    ]
    found = list[Finding]()
    for topic, check in checks:
        try:
            found.extend(check())
        except (InputError, RunError) as error:
            found.append(Finding(topic, "failed", str(error)))
    return found


def _data(
    policy: Policy, path: Path, layers: list[Layer], on_share: findings.OnShare
) -> Iterator[Finding]:
    task = next((layer["task"] for layer in reversed(layers) if "task" in layer), None)
    task = task or ("screening" if any(layer.get("target") for layer in layers) else None)
    task = task or (policy.tasks[0] if len(policy.tasks) == 1 else manifest.read(path, None).task)
    if task not in policy.tasks:
        raise InputError(f"{path} is for {task}, which the policy's tasks do not include.")
    site = findings.Site(policy.site, policy.min_speakers, read_withdrawn(policy.records))
    own: Layer = {"task": task, "seed": policy.split_seed}
    found = findings.check_manifest(path, [*layers, own], METHODS, site, on_share)
    result = summarise(found)
    if found.spec.split_by not in policy.split_by:
        text = (
            f"The policy's split-by does not allow {found.spec.split_by!r}. Add it, or --set one."
        )
        yield Finding("data", "failed", text, result)
    elif result.problems:
        yield Finding(
            "data", "failed", f"Training would refuse {path}. {result.problems[0]}", result
        )
    else:
        doubts = bool(result.warnings or found.rows.excluded)
        text = f"{path} has {len(found.rows.usable)} usable rows." + " See above." * doubts
        yield Finding("data", "warning" if doubts else "ok", text, result)


def _connection(folder: Path) -> Iterator[Finding]:
    found = services.probe(folder)
    if found.cause != "clock":
        text = found.problem or "The coordinator answers, and accepts this hospital's key."
        yield Finding("connection", "failed" if found.problem else "ok", text)
    else:
        yield Finding("connection", "failed", "The coordinator refuses this machine's time.")
    if found.clock_error is None:
        yield Finding("clock", "warning", "It cannot be compared until the coordinator answers.")
    elif found.wrong_clock:
        yield Finding("clock", "failed", found.wrong_clock)
    else:
        yield Finding("clock", "ok", "It agrees with the coordinator's.")


def _disk(policy: Policy) -> Iterator[Finding]:
    services.check_places(policy)
    cache_gb = policy.cache_gb or float(defaults()["cache-gb"])
    for name, path, wanted in (
        ("records", policy.records, _RECORDS_GB),
        ("cache", cache_root(), cache_gb),
    ):
        free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free / 1e9
        text = f"{free:.0f} GB are free for the {name} in {path}."
        if free >= wanted:
            yield Finding("disk", "ok", text)
        else:
            cure = f" It can take {wanted:g} GB, so free some space."
            yield Finding("disk", "failed" if free < 1 else "warning", text + cure)


def _backbones(policy: Policy) -> Iterator[Finding]:
    usable, reasons = list[str](), list[str]()
    for name in policy.backbones:
        try:
            memory.check(families.find(name, download=False), "lora", policy.device or "auto")
            usable.append(name)
        except InputError as error:
            reasons.append(f"{name} cannot be used. {error}")
    if usable:
        rest = f" The policy lists {len(reasons)} more that this machine lacks or cannot hold."
        yield Finding("backbone", "ok", f"Ready: {', '.join(usable)}." + rest * bool(reasons))
    else:
        cure = "No backbone is ready. Fetch one that the policy lists: fcpfl deploy download NAME."
        state: Literal["failed", "warning"] = "failed" if "asr" in policy.tasks else "warning"
        yield Finding("backbone", state, " ".join([cure, *reasons[:1]]))


def _device(policy: Policy) -> Iterator[Finding]:
    from fcpfl_app.speech import devices  # it loads torch

    found = devices.describe(policy.device or "auto")
    state: Literal["ok", "warning"] = "warning" if found.idle_gpu else "ok"
    yield Finding("device", state if found.usable else "failed", found.sentence)
