"""Each of the report's tables, read out of the results."""

from fcpfl_app.report.table import NOTHING, Record, Table, field, gap, p_value, percent, rate

_WER, _CER = "WER (95% interval)", "CER (95% interval)"
_SCORES = {_WER: rate(), _CER: rate("cer", "cer_ci95")}
TEST = {
    "Difference in points (95% interval)": gap,
    "Adjusted p": p_value("p_adjusted"),
    "Effect size": field("effect_size", "+.2f"),
}


def _named(record: Record) -> str:
    return (
        f"{record['method']} (= {record['same_as']})" if "same_as" in record else record["method"]
    )


def _methods(results: Record) -> list[Record]:
    return [{"method": name, **entry} for name, entry in results["methods"].items()]


def methods(results: Record) -> Table:
    columns = {"Method": _named, **_SCORES}
    if results["config"]["repeats"] > 1:
        columns["WER by seed"] = lambda r: ", ".join(map(percent, r["wer_by_seed"]))
    return Table("methods", {**columns, "What it is": field("summary")}, _methods(results))


def against(results: Record, reference: str) -> Table:
    records = [
        {"method": name, "reference": reference, **entry}
        for name, entry in results["comparisons"][reference].items()
    ]
    columns = {"Method": _named, f"Against {reference}": field("verdict"), **TEST}
    return Table(f"against-{reference}", columns, records)


def joining(results: Record) -> Table:
    gains = results["site_gains"]
    method, reference = (results["methods"][gains[k]]["sites"] for k in ("method", "reference"))
    records = [
        {
            "site": site,
            "method": gains["method"],
            "reference": gains["reference"],
            "speakers": method[site]["speakers"],
            "reference_wer": reference[site]["wer"],
            "method_wer": method[site]["wer"],
            **entry,
        }
        for site, entry in gains["sites"].items()
    ]
    columns = {
        "Site": field("site"),
        "Verdict": field("verdict"),
        gains["reference"]: lambda r: percent(r["reference_wer"]),
        gains["method"]: lambda r: percent(r["method_wer"]),
        **TEST,
        "Speakers": field("speakers"),
    }
    return Table("site-gains", columns, records)


def sites(results: Record) -> Table:
    records = [
        {"site": site, "method": name, **method["sites"][site]}
        for site in results["methods"]["pretrained"]["sites"]
        for name, method in results["methods"].items()
    ]
    columns = {
        "Site": field("site"),
        "Method": field("method"),
        **_SCORES,
        "Speakers": field("speakers"),
    }
    return Table("sites", columns, records)


def groups(results: Record) -> Table:
    records = [
        {"column": column, "group": group, "method": name, **method["groups"][column][group]}
        for column, found in results["methods"]["pretrained"]["groups"].items()
        for group in found
        for name, method in results["methods"].items()
    ]
    columns = {
        "Group": lambda r: f"{r['column']}: {r['group']}",
        "Method": field("method"),
        **_SCORES,
        "Speakers": field("speakers"),
    }
    return Table("groups", columns, records)


def rounds(results: Record) -> Table:
    records = [
        {"method": name, **entry}
        for name, method in results["methods"].items()
        for entry in method["history"]
    ]
    columns = {
        "Method": field("method"),
        "Round": field("round"),
        "Dev WER": lambda r: percent(r["dev_wer"]),
        "Training loss": field("loss", ".1f"),
    }
    return Table("rounds", columns, records)


def usage(results: Record) -> Table:
    records = [
        {"method": name, **method["clustering"]}
        | {"features": ", ".join(method["clustering"]["features"])}
        | {"sizes": ", ".join(map(str, method["clustering"]["members"]))}
        for name, method in results["methods"].items()
        if "clustering" in method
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


def profiles(clustering: Record) -> Table:
    records = [
        {"feature": name, "unit": profile["unit"]}
        | {f"cluster_{n}": mean for n, mean in enumerate(profile["means"], 1)}
        for name, profile in clustering["profiles"].items()
    ]
    numbers = range(1, clustering["clusters"] + 1)
    columns = {"Feature": field("feature"), "Unit": field("unit")}
    return Table(
        "profiles",
        columns | {f"Cluster {n}": field(f"cluster_{n}", ".2f") for n in numbers},
        records,
    )


def selection(clustering: Record) -> Table:
    records = [
        {"feature": name, "selected": name in clustering["features"], **evidence}
        for name, evidence in clustering["selection"].items()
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


def cost(results: Record) -> Table:
    records = [
        {"method": record["method"], "seconds": record["seconds"]}
        | {
            f"mb_{way}": record[f"bytes_{way}"] / 1e6
            for way in ("up", "down")
            if record["federated"]
        }
        for record in _methods(results)
        if record["history"] and "same_as" not in record
    ]
    columns = {
        "Method": field("method"),
        "Minutes": lambda r: f"{r['seconds'] / 60:.1f}",
        "MB from sites": field("mb_up", ".1f"),
        "MB to sites": field("mb_down", ".1f"),
    }
    return Table("cost", columns, records)


def data(results: Record) -> Table:
    protocol = results["protocol"]
    records = [{"holder": "coordinator", "split": "train", **protocol["coordinator"]}]
    for name, site in protocol["sites"].items():
        for split, amount in site["splits"].items():
            notes = [
                f"{n} left out: {why}" for why, n in site["left_out"].items() if split == "train"
            ]
            notes += ["withheld: too few speakers"] * (split in site["withheld"])
            records.append({"holder": name, "split": split, **amount, "note": "; ".join(notes)})
    columns = {
        **{key.title(): field(key) for key in ("holder", "split", "speakers", "utterances")},
        "Minutes": lambda r: f"{r['seconds'] / 60:.1f}",
    }
    if any(record.get("note") for record in records):
        columns["Note"] = field("note")
    return Table("data", columns, records)


def sweep(results: Record) -> Table:
    swept = results["sweep"]
    records: list[Record] = []
    for point in swept["points"]:
        if "refused" in point:
            records.append({"value": point["value"], "method": "refused"})
        for name, method in point["methods"].items():
            shape = method.get("clustering", {})
            records.append(
                {"value": point["value"], "method": name, **method}
                | {
                    key: shape.get(key)
                    for key in ("clusters", "mean_members", "primary_valid_ratio", "threshold")
                }
                | {"features": "+".join(shape.get("features", []))}
            )
    columns = {
        swept["key"]: field("value"),
        "Method": field("method"),
        "Dev WER": lambda r: percent(r.get("dev_wer")),
        f"Test {_WER}": rate(),
        "Utterances per cluster": field("mean_members", ".0f"),
        "Primary/valid": field("primary_valid_ratio", ".2f"),
    }
    for key, title in (("clusters", "Clusters found"), ("features", "Features used")):
        varies = len({record.get(key) for record in records} - {None, ""}) > 1
        if varies and (key, swept["key"]) != ("clusters", "clusters"):
            columns[title] = field(key)
    return Table("sweep", columns, records)


def sweep_tests(results: Record) -> Table:
    columns = {
        "Method": lambda r: f"{r['method']} at {r['value']}",
        "Against": lambda r: f"{r['reference']} at {r['reference_value']}",
        "Verdict": field("verdict"),
    }
    return Table("sweep-tests", columns | TEST, results["sweep"]["comparisons"])


def stability(results: Record) -> Table:
    records = [{"method": name, **entry} for name, entry in results["sweep"]["stability"].items()]
    columns = {
        "Method": field("method"),
        "Coefficient of variation": field("cv", ".4f"),
        "Correlation r": field("r", "+.3f"),
        "p": p_value("p"),
    }
    return Table("stability", columns, records)
