"""Whether a run's sums are masked, decided before any work, and what its results say of privacy."""

from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.config.keys import Config
from fcpfl_app.config.noise import outside_the_guarantee
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.protocol.privacy import SpentReply, SpentRequest
from fcpfl_app.recognition.method import Catalogue

_FORMAT, _AUTO_FROM = 1, 3
_BEFORE_THIS_FILE: dict[str, Any] = {"secure_aggregation": False, "shares_by_default": True}


def settle(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> None:
    """It sets `nodes.masked`. A resumed run goes on as it began."""
    said, folder = {site: nodes.said[site] for site in sorted(nodes.real)}, nodes.progress.folder
    if not config.dp_epsilon and (names := [s for s, g in said.items() if g.requires_noise]):
        raise InputError(
            f"The policy of {', '.join(names)} requires differential privacy. Set dp-epsilon."
        )
    requiring = [site for site, greeting in said.items() if greeting.requires_masks]
    why = f"The policy of {', '.join(requiring)} requires secure aggregation" if requiring else ""
    wanted, path = config.secure_aggregation, folder / run_folder.PRIVACY
    if (folder / run_folder.CONFIG).exists():
        began = read_versioned(path, _FORMAT) if path.exists() else _BEFORE_THIS_FILE
        wanted, nodes.shares_by_default = began["secure_aggregation"], began["shares_by_default"]
    if why and wanted is False:
        raise InputError(f"{why}, which this run does not use. Start a new run with it.")
    obstacle = _single_replies(config, catalogue) or _not_set_up(nodes)
    if obstacle and (why or wanted is True):
        raise InputError(f"{why or 'This run uses secure aggregation'}, but {obstacle}")
    could = wanted == "auto" and len(said) >= _AUTO_FROM
    nodes.masked = bool(why) or wanted is True or (could and not obstacle)
    if nodes.masked:
        nodes.progress.say("Secure aggregation is on, so the coordinator sees only summed updates.")
    elif could:
        nodes.progress.say(f"Secure aggregation is off, because {obstacle}")
    settled = {"secure_aggregation": nodes.masked, "shares_by_default": nodes.shares_by_default}
    write_versioned(path, _FORMAT, settled)


def _single_replies(config: Config, catalogue: Catalogue) -> str | None:
    if config.task == "screening":
        joins = {"federated", "personalised"} & set(config.paradigm_names)
        if joins and "xgboost" in config.model_names:
            return (
                "xgboost needs each site's own trees. To have masks, set "
                'models = "xgboost-histogram,mlp".'
            )
        if config.leave_one_site_out is True:
            return (
                "sums with and without a site would give away its term. To have masks, set "
                "leave-one-site-out = false."
            )
        return None
    swept = config.sweep.partition("=")[2].split(",") if config.swept_key == "method" else []
    for name in (*config.method_names, *map(str.strip, swept)):
        if name in catalogue and catalogue[name].needs_single_replies:
            return f"{name} needs each site's own update. To have masks, leave it out of methods."
    return None


def _not_set_up(nodes: NodeDirectory) -> str | None:
    if nodes.simulated:
        return None
    sites = sorted(nodes.real)
    if len(sites) < (needed := nodes.smallest_sum(sites)):
        return f"the policies ask for {needed} hospitals in a sum. Raise min-sites to that."
    if lacking := [site for site in sites if not nodes.has_pinned(site, sites)]:
        return (
            f"{', '.join(lacking)} must first pin the other hospitals' keys, with fcpfl deploy pin."
        )
    return None


def results(cohort: Cohort, config: Config) -> dict[str, Any]:
    """The `privacy` of results.json."""
    found: dict[str, Any] = {"secure_aggregation": cohort.masked, "epsilon": None, "delta": None}
    if not config.dp_epsilon:
        return found
    requests = [SpentRequest(site=site, delta=config.dp_delta) for site in cohort.names]
    spent = [reply.epsilon for reply in cohort.ask(requests, SpentReply).values()]
    members = {*cohort.names, *run_folder.members(Path(config.out))}
    # No site lets a run pass dp-epsilon, so that bounds one that is away.
    epsilon = max(spent) if len(spent) == len(members) else config.dp_epsilon
    outside = outside_the_guarantee(config)
    return found | {"epsilon": epsilon, "delta": config.dp_delta, "outside": outside}
