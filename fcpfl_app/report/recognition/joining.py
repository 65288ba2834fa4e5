"""Whether each hospital gained by joining, in a clinician's words."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import Comparison, RecognitionResults
from fcpfl_app.metrics.results.recognition import ALONE, PRETRAINED, SiteGains
from fcpfl_app.report.formats import listed, percent
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import Lead, lead_of
from fcpfl_app.report.table import Record, Table, as_record, field

_QUESTION = "Is the difference clear?"
_PHRASES = "Alone and joined used a phrase list: the hospital's own training phrases."
_OTHERWISE = {
    "better": "joining was clearly better",
    "worse": "joining was clearly worse",
    "no clear difference": "there is no clear difference",
}


def every_table(results: RecognitionResults) -> Iterator[Table]:
    """One for each hospital, numbered in the order of `joining.sites`."""
    if joining := results.joining:
        for number, site in enumerate(joining.sites, 1):
            yield _table(results, joining, site, f"joining-{number}")


def _table(results: RecognitionResults, joining: SiteGains, site: str, name: str) -> Table:
    lead, test = lead_of(results), joining.sites[site]
    rows = {"Untrained": PRETRAINED, "Alone": joining.reference, "Joined": joining.method}
    records: list[Record] = [
        {"site": site, "row": row, "method": method}
        | as_record(results.methods[method].sites[site])
        for row, method in rows.items()
    ]
    names = {"method": joining.method, "reference": joining.reference}
    records.append({"site": site, "row": _QUESTION, **names, **as_record(test)})

    def figure(record: Record) -> str:
        if record["row"] == _QUESTION:
            return answer(lead, test)
        return lead.column(record).replace("%", "")

    columns = {"Recogniser": field("row"), f"Errors per 100 {lead.unit} (likely range)": figure}
    return Table(name, columns, records, _PHRASES * results.methods[joining.method].site_phrases)


def answer(lead: Lead, test: Comparison) -> str:
    """To the question whether the joined model differs clearly from the one trained alone."""
    size, conclusion = f"{100 * abs(test.difference):.1f}", lead.test(test).conclusion
    way = "fewer" if test.difference < 0 else "more"
    gap = f"Joined made {size} {way} errors per 100 {lead.unit} than alone"
    if not float(size):
        gap = "Joined and alone made about as many errors"
    if conclusion in ("better", "worse"):
        return f"Yes, joining was {conclusion}. {gap}."
    if conclusion == "no clear difference":
        return f"No. {gap}{', which may be chance' * bool(float(size))}."
    text = f"There is too little data to tell. {gap}."
    # Few hospitals test the five speakers that a verdict on new patients needs.
    if not lead.within and (own := _OTHERWISE.get(lead.other.test(test).conclusion)):
        text += f" For the tested patients themselves, {own}."
    return text


def notes(results: RecognitionResults) -> Iterator[str]:
    """What limits the answer."""
    if not (joining := results.joining):
        return
    rows = {"alone": joining.reference, "joined": joining.method}
    if cut := [row for row, name in rows.items() if results.methods[name].stopped == "limit"]:
        yield f"Training reached its limit on rounds, so {listed(cut)} might still improve."
    protocol, joined = results.protocol, results.methods[joining.method]
    idle = [s for s in joining.sites if not protocol.sites[s].splits["train"].utterances]
    if idle and not protocol.folds:  # whose training speech is given for the first fold only
        yield (
            f"The study used no training recordings of {listed(idle)}, so alone was not trained "
            "there. A hospital that trains on recordings of its own may do better."
        )
    if joined.best_round == 0 and protocol.coordinator.utterances:
        yield (
            f"Joined{' of the first seed' * (len(joined.wer_by_seed) > 1)} kept the model from "
            "before the hospitals trained together, since no round improved on it. So the other "
            "hospitals' recordings added nothing to it."
        )
    yield from recipe.untested_patients(results, joined)
    yield from _repeated_texts(results)
    if names := [
        site
        for site in protocol.sites
        if site not in (*joining.sites, *results.privacy.hidden_scores)
    ]:
        yield f"There is no table for {listed(names)}, for lack of a test score."


def _repeated_texts(results: RecognitionResults) -> Iterator[str]:
    protocol = results.protocol
    if share := protocol.seen_text_share:
        where = "" if protocol.simulated else " at their own hospital"
        yield (
            f"{percent(share)} of the test texts also occur in training{where}. Those are easier, "
            "and a gain on them may not carry over to new sentences."
        )
    if not protocol.simulated and protocol.split_by not in ("prompt", "prompt-and-speaker"):
        yield (
            "Hospitals cannot compare their texts. So joined may have learnt a hospital's test "
            "sentences from other people's recordings of them, which alone never heard."
        )


def how_to_ask(results: RecognitionResults) -> str:
    """For a run that cannot say whether joining paid."""
    lacks = [ALONE] * (ALONE not in results.methods)
    lacks += ["weighted"] * (not any(method.federated for method in results.methods.values()))
    return (
        f"To learn whether each hospital gained by joining, have {listed(lacks)} added to this "
        f"run's methods (fcpfl compare, with --resume --methods {','.join(lacks)})."
    )
