"""Checking a manifest."""

from baselines import METHODS
from fcpfl_app.api.arguments import ConfigSources, PathLike, as_layers, as_path, as_value
from fcpfl_app.api.boundary import public_call
from fcpfl_app.base.errors import InputError
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.site.checking import findings
from fcpfl_app.site.checking.result import CheckResult, summarise


def check(
    manifest: PathLike,
    *,
    task: str | None = None,
    site: str | None = None,
    min_speakers: int = 3,
    config: ConfigSources = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> CheckResult:
    """Count a manifest's speech, and list the rows that cannot be used. It changes nothing.

    Args:
        manifest: A table of recordings.
        task: "asr" or "screening". By default it follows `config`, and then the columns.
        site: Judge the rows as the real site of this name would.
        min_speakers: With `site`, the `min-speakers` of that site's policy.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: The config keys that the run would take, with underscores. They win over `config`.

    Returns:
        The counts, the unusable rows and the warnings. Whatever would make training refuse the
        rows is listed in `problems`, and is not raised.

    Raises:
        InputError: The manifest cannot be read, or a setting is wrong.
        RunError: The check itself failed.
    """
    with public_call(progress) as report:
        minimum = as_value(min_speakers)
        if type(minimum) is not int or minimum < 1:
            raise InputError(f"min_speakers is {minimum!r}, but must be a whole number, 1 or more.")
        layers = [*as_layers(config, keys), {} if task is None else {"task": task}]
        found = findings.check_manifest(
            as_path(manifest, "manifest"),
            layers,
            METHODS,
            findings.Site(str(site), minimum) if site else None,
            lambda share: report(ProgressEvent("step", "Reading the audio", share=share)),
        )
        return summarise(found)
