"""Whether each hospital gained by joining, in a clinician's words."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import Comparison, RecognitionResults
from fcpfl_app.metrics.results.recognition import ALONE, PRETRAINED, SiteGains
from fcpfl_app.report.formats import listed, percent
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
    return Table(name, columns, records, label=_PHRASES * results.methods[joining.method].site_phrases)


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
    if share := results.protocol.seen_text_share:
        yield (
            f"{percent(share)} of the test texts also occur in training. Those are easier, and a "
            "gain on them may not carry over to new sentences."
        )
    if names := [site for site in results.protocol.sites if site not in joining.sites]:
        yield f"There is no table for {listed(names)}, for lack of a test score."


def how_to_ask(results: RecognitionResults) -> str:
    """For a run that cannot say whether joining paid."""
    method = "weighted" if ALONE in results.methods else ALONE
    return (
        "To learn whether each hospital gained by joining, have the method "
        f"{method} added to this run (fcpfl compare, with --resume --methods {method})."
    )
