"""The sentences that the methods of both kinds of run have."""

from collections.abc import Collection, Iterator, Mapping

from fcpfl_app.metrics.results.common import DataAmount, Results, SiteAmounts
from fcpfl_app.report.formats import counted, listed
from fcpfl_app.report.privacy import DELTA, EPSILON, rounded_up

_SPLITS = {"train": "training", "dev": "development", "test": "test"}


def amount(parts: Collection[DataAmount], unit: str = "utterance") -> str:
    minutes = sum(part.seconds for part in parts) / 60
    length = f" ({minutes:,.1f} minutes)" if minutes else ""
    speakers = counted(sum(part.speakers for part in parts), "speaker")
    return f"{counted(sum(part.utterances for part in parts), unit)}{length} from {speakers}"


def sites(
    results: Results, held: Mapping[str, SiteAmounts], simulated: bool, unit: str
) -> Iterator[str]:
    kind = "simulated site" if simulated else "separate site"
    speech = "synthetic speech" if results.synthetic else "data"
    yield f"The {speech} lay at {counted(len(held), kind)}."
    sets = {
        name: [site.splits[split] for site in held.values() if split in site.splits]
        for split, name in _SPLITS.items()
    }
    used = [
        f"a {n} set of {amount(s, unit)}" for n, s in sets.items() if any(p.utterances for p in s)
    ]
    yield f"The sites had {listed(used)}."
    if left_out := sum(sum(site.left_out.values()) for site in held.values()):
        yield f"They left out {counted(left_out, 'row')} that could not be used."


def closing(results: Results) -> Iterator[str]:
    privacy = results.privacy
    yield (
        "Differences were tested in pairs at the 5% level, with Holm's correction for multiple "
        "comparisons."
    )
    masks = (
        "Secure aggregation was used" if privacy.secure_aggregation else "Updates were not masked"
    )
    if privacy.epsilon is None:
        yield f"{masks}, and there was no differential privacy."
    else:
        yield (
            f"{masks}, and the shared training was differentially private for each patient "
            f"({EPSILON} = {rounded_up(privacy.epsilon):.2f}, {DELTA} = {privacy.delta:g}). "
            "The scores and the other figures that the report lists had no noise."
        )
    if absent := {incident.site for incident in results.incidents}:
        yield f"{counted(len(absent), 'site')} missed part of the run."
    versions = [f"{name} {version}" for name, version in results.versions.items()]
    yield f"The software was {listed(versions)}."
