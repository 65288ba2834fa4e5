"""The tables about a run's clusters."""

from collections.abc import Iterator, Mapping

from fcpfl_app.metrics.results.recognition import ClusteringResults, RecognitionResults
from fcpfl_app.report.formats import NOTHING
from fcpfl_app.report.table import Table, as_record, field


def _clusterings(results: RecognitionResults) -> dict[str, ClusteringResults]:
    return {name: m.clustering for name, m in results.methods.items() if m.clustering}


def profiled(results: RecognitionResults) -> str | None:
    """The method whose clusters are shown in detail."""
    names = _clusterings(results)
    return results.reference if results.reference in names else next(iter(names), None)


def every_table(results: RecognitionResults) -> Iterator[Table]:
    if name := profiled(results):
        clusterings = _clusterings(results)
        yield _usage(clusterings)
        yield _profiles(clusterings[name])
        if clusterings[name].selection:
            yield _selection(clusterings[name])


def _usage(clusterings: Mapping[str, ClusteringResults]) -> Table:
    records = [
        {"method": name, **as_record(found)}
        | {"features": ", ".join(found.features), "sizes": ", ".join(map(str, found.members))}
        for name, found in clusterings.items()
    ]
    columns = {
        "Method": field("method"),
        "Cluster sizes": field("sizes"),
        **{kind.title(): field(kind) for kind in ("stable", "boundary", "unused")},
        "Threshold": field("threshold", ".3f"),
        "Fuzzifier": field("fuzzifier", "g"),
        "Features": field("features"),
    }
    return Table("clusters", columns, records)


def _profiles(clustering: ClusteringResults) -> Table:
    records = [
        {"feature": name, "unit": profile.unit}
        | {f"cluster_{n}": mean for n, mean in enumerate(profile.means, 1)}
        for name, profile in clustering.profiles.items()
    ]
    numbers = range(1, clustering.clusters + 1)
    means = {f"Cluster {n}": field(f"cluster_{n}", ".2f") for n in numbers}
    return Table("profiles", {"Feature": field("feature"), "Unit": field("unit"), **means}, records)


def _selection(clustering: ClusteringResults) -> Table:
    records = [
        {"feature": name, "selected": name in clustering.features, **as_record(evidence)}
        for name, evidence in clustering.selection.items()
    ]
    records.sort(key=lambda r: (not r["selected"], -r["information"]))
    columns = {
        "Feature": field("feature"),
        "Selected": lambda r: "yes" if r["selected"] else NOTHING,
        "Mutual information (nats)": field("information", ".3f"),
        "Kept by L1 in": field("frequency", ".0%"),
        "Importance": field("importance", ".2f"),
    }
    return Table("features", columns, records)
