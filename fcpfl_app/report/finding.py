"""The results in plain sentences, which claim no more than the statistics do."""

from collections.abc import Collection, Sequence

from fcpfl_app.report.table import Record, percent


def listed(names: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else names[0]


def headline(results: Record) -> str:
    name, methods = results["reference"], results["methods"]
    speech = "synthetic speech from " if results["synthetic"] else ""
    speakers = methods[name]["speakers"]
    opening = (
        f"On {speech}{speakers} test speaker{'s' * (speakers != 1)}, {name} made "
        f"{100 * methods[name]['wer']:.1f} errors per 100 words"
    )
    if name == "pretrained":
        return f"{opening}."
    verdict = results["comparisons"][name]["pretrained"]["verdict"]
    outcome = {"worse": "a clear improvement", "better": "clearly worse"}.get(verdict, verdict)
    before = 100 * methods["pretrained"]["wer"]
    return f"{opening}, against {before:.1f} before training: {outcome}."


def details(results: Record) -> list[str]:
    name = results["reference"]
    others = {m: e for m, e in results["comparisons"][name].items() if m != "pretrained"}
    forms = {
        "better": "It made clearly more errors than {}.",
        "worse": "It made clearly fewer errors than {}.",
        "no clear difference": "There is no clear difference between it and {}.",
    }
    sentences = [
        form.format(listed(names, "or" if "no clear" in form else "and"))
        for verdict, form in forms.items()
        if (names := [method for method, entry in others.items() if entry["verdict"] == verdict])
    ]
    if sweep := results.get("sweep"):
        why = "had the lowest dev WER" if sweep["chosen_on_dev"] else "was listed first"
        sentences.append(f"These figures are for {sweep['key']} = {sweep['chosen']}, which {why}.")
    return sentences


def absences(results: Record, scored: Collection[str]) -> list[str]:
    found = []
    if names := sorted({incident["site"] for incident in results.get("incidents", [])}):
        found.append(
            f"{listed(names)} missed part of the run, so the methods may not have trained on the "
            "same data."
        )
    if names := [site for site in results["protocol"]["sites"] if site not in scored]:
        found.append(
            f"The totals leave out {listed(names)}, for lack of a score under every method."
        )
    return found


def cautions(results: Record) -> list[str]:
    protocol, found = results["protocol"], []
    if results["synthetic"]:
        found.append("This run used synthetic speech. Its numbers say nothing about patients.")
    if protocol["seen_speaker_share"]:
        found.append(
            "Test speakers were also heard in training, so expect more errors on new people."
        )
    if protocol["seen_text_share"] > 0.2:
        share = percent(protocol["seen_text_share"])
        found.append(
            f"{share} of test texts also occur in training, so expect more errors on new text."
        )
    if results["methods"]["pretrained"]["speakers"] < 10:
        found.append("With fewer than ten test speakers, intervals are wide and approximate.")
    for name, method in results["methods"].items():
        if (usage := method.get("clustering")) and not usage["blended"]:
            unused = usage["unused"] / (usage["stable"] + usage["boundary"] + usage["unused"])
            if unused > 0.2:
                found.append(
                    f"{name} did not train on {percent(unused)} of the utterances. They were below "
                    "the threshold, or in clusters with too few of a site's speakers."
                )
    found += absences(results, protocol.get("scored_sites", protocol["sites"]))
    if sweep := results.get("sweep"):
        if not sweep["same_split"]:
            found.append(
                f"{sweep['key']} changes the split, or a site was away, so the values have "
                "different test data."
            )
        if all(point["methods"] == sweep["points"][0]["methods"] for point in sweep["points"]):
            found.append(
                f"Every value gave the same result. These methods may not use {sweep['key']}."
            )
    return found
