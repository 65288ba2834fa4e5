"""What a hospital allows. It comes from the site's own files, and no run can change it."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, PrivateAttr, ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import file_name
from fcpfl_app.base.values import Seed, Value
from fcpfl_app.config.keys import listed
from fcpfl_app.corpus.manifest import TaskName
from fcpfl_app.speech.stock import WAV2VEC2

FORMAT = 1
SplitKind = Literal["speaker", "utterance", "prompt", "prompt-and-speaker"]
# Flower's node config has no lists.
_Listed = BeforeValidator(lambda value: listed(value) if isinstance(value, str) else value)


class PolicyError(InputError):
    """The run asks for what the site does not allow."""


class LimitError(PolicyError):
    def __init__(self, key: str) -> None:
        super().__init__(f"The run asks for more than the policy's {key}. Raise it to allow that.")


class Policy(Value):
    """None leaves the choice to the run."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    site: str = Field(min_length=1)
    manifest: Path
    manifests: dict[str, Path] = {}  # others, which a run may ask for by name
    tasks: Annotated[list[TaskName], _Listed] = ["asr", "screening"]
    backbones: Annotated[list[str], _Listed] = [WAV2VEC2]  # so an old policy allows no more
    min_speakers: int = Field(default=3, ge=1, strict=True)
    groups: Annotated[list[str], _Listed] = []
    targets: Annotated[list[str], _Listed] = []  # the columns of scores that a run may predict
    cluster_sums: bool = True
    histograms: bool = True
    personalise: bool = True
    split_by: Annotated[list[SplitKind], _Listed] = list(get_args(SplitKind))
    split_seed: Seed = 0  # a run's default, so that a site splits as a simulation does
    max_epochs: int = Field(default=500, ge=1, strict=True)  # in one request
    max_message_mb: float = Field(default=4000, gt=0)
    max_hours: float = Field(default=168, gt=0)  # this and the next two are for a whole run
    max_gb: float = Field(default=500, gt=0)
    max_questions: int = Field(default=20_000, ge=1, strict=True)
    secure_aggregation: bool = False  # whether it is required
    min_cohort: int = Field(default=2, ge=2, strict=True)
    share_scores: bool | None = None  # None is false, except in runs from before this key
    dp_epsilon: float | None = Field(default=None, gt=0)  # for all runs together
    dp_delta: float = Field(default=1e-5, gt=0, le=0.01)
    records: Path  # the folder for the audit log and the site's copies
    device: Literal["auto", "cpu", "cuda"] | None = None
    cache_gb: float | None = Field(default=None, gt=0)
    superlink: str = ""
    _folder: Path | None = PrivateAttr(default=None)

    @property
    def folder(self) -> Path | None:
        """That of the policy's file, which holds the keys. None for a node config."""
        return self._folder


def read_policy(path: Path) -> Policy:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Correct the path.") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8 ({error}). Correct it.") from error
    if (found := content.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {found!r}, not {FORMAT}. Upgrade fcpfl to read it.")
    policy, folder = _validated({"records": "records", **content}, str(path)), path.parent

    def located(name: str | Path) -> Path:
        return folder / Path(name).expanduser()

    placed = {
        "manifest": located(policy.manifest),
        "manifests": {name: located(place) for name, place in policy.manifests.items()},
        "records": located(policy.records),
        "backbones": [str(located(b)) if located(b).is_dir() else b for b in policy.backbones],
    }
    policy._folder = folder
    return policy.model_copy(update=placed)


def policy_of(node_config: Mapping[str, Any]) -> Policy:
    """A node's config names a policy file, or holds the policy's keys itself."""
    if set(node_config) == {"policy"}:
        return read_policy(Path(node_config["policy"]))
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    records = state / "fcpfl" / file_name(str(node_config.get("site")))
    return _validated({"records": records, **node_config}, "The node config")


def _validated(content: Mapping[str, Any], where: str) -> Policy:
    try:
        return Policy.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        keys = ", ".join(str(field.alias) for field in Policy.model_fields.values())
        raise InputError(
            f"{where}: {first['loc'][0]!r} is wrong ({first['msg']}). The keys are {keys}."
        ) from error


POLICY, NODE_KEY, AUTHORITY = "site.toml", "node.key", "ca.crt"
