"""A recognition report's tables."""

from collections.abc import Iterator
from dataclasses import replace

from fcpfl_app.metrics.results.recognition import ALONE, PRETRAINED, RecognitionResults, SiteGains
from fcpfl_app.report.formats import percent
from fcpfl_app.report.recognition import cluster_tables, joining, recipe, sweep_tables
from fcpfl_app.report.recognition.lead import LEADS, lead_of
from fcpfl_app.report.table import Column, Record, Table, as_record, field


def every_table(results: RecognitionResults) -> Iterator[Table]:
    """The tables that these results allow. The template places each by its name."""
    if results.sweep:
        yield from sweep_tables.every_table(results.sweep, lead_of(results))
    gains = results.site_gains
    scores = [
        *joining.every_table(results),
        _methods(results),
        _questions(results),
        prompts(results),
        decoders(results),
        _gains(results),
        *(_against(results, name) for name in results.comparisons),
        *([_site_gains(results, gains)] if gains and gains.reference != ALONE else []),
        _sites(results),
        _groups(results),
        _rounds(results),
    ]
    yield from (_labelled(table, results) for table in scores if table.records)
    yield from cluster_tables.every_table(results)
    yield _cost(results)
    yield _data(results)


def _labelled(table: Table, results: RecognitionResults) -> Table:
    """A table gets copied without its page, so each says itself whether a phrase list helped."""
    general = recipe.phrase_list(results.decoder)
    names = [(record.get("method"), record.get("reference")) for record in table.records]
    # A table whose rows do not show the methods' names brings its own words for it.
    own = table.label or recipe.site_phrases(results, {name for pair in names for name in pair})
    label = f"{general} {own}".strip()
    if label and table.name in ("decoders", "gains"):
        label += " Greedy decoding uses none."
    records = [
        {**record, "phrase_list": bool(general or recipe.site_phrases(results, pair))}
        for record, pair in zip(table.records, names, strict=True)
    ]
    return replace(table, records=records, label=label)


def _test(results: RecognitionResults) -> dict[str, Column]:
    """The columns that follow a verdict."""
    lead = lead_of(results)
    columns = lead.difference
    if not lead.within:
        columns["Effect size"] = field("effect_size", "+.2f")
    if results.methods[results.exported].ci95_within:
        columns[f"For {lead.other.question}"] = lead.other.verdict
    return columns


def _questions(results: RecognitionResults) -> Table:
    lead = lead_of(results)
    records = [
        {"method": name, **as_record(method)}
        for name, method in results.methods.items()
        if lead.answering("these patients").interval(method)
    ]
    keys = ("method", lead.key, lead.interval_key, f"{lead.interval_key}_within")
    columns = {f"For {each.question}": each.column for each in (lead, lead.other)}
    shown = [{key: record[key] for key in keys} for record in records]
    return Table("questions", {"Method": field("method"), **columns}, shown)


def prompts(results: RecognitionResults) -> Table:
    lead = lead_of(results)
    records = [
        {"method": name, "prompts": kind, **as_record(score)}
        | {
            "against_pretrained": lead.test(test).conclusion
            if (test := method.prompt_gains.get(kind))
            else None
        }
        for kind in ("seen", "unseen")
        for name, method in results.methods.items()
        if (score := method.prompts.get(kind))
    ]
    columns = {
        "Method": lambda r: f"{r['method']}, {r['prompts']}",
        f"{lead.name} (95% interval)": lead.column,
        "Against pretrained": field("against_pretrained"),
    }
    return Table("prompts", columns, records)


def _scores(results: RecognitionResults) -> dict[str, Column]:
    leads = sorted(LEADS.values(), key=lambda lead: lead.key != results.lead_metric)
    return {
        f"{lead.name} (95% interval)": lead.answering(results.lead_question).column
        for lead in leads
    }


def _named(record: Record) -> str:
    twin = f" (= {record['same_as']})" if record.get("same_as") else ""
    return f"{record['method']}{twin}"


def _methods(results: RecognitionResults) -> Table:
    records = [
        {"method": name, **as_record(method, "summary", "federated")}
        for name, method in results.methods.items()
    ]
    columns = {"Method": _named, **_scores(results)}
    if results.config["repeats"] != 1:
        key = f"{results.lead_metric}_by_seed"
        title = f"{lead_of(results).name} by seed"
        columns[title] = lambda r: ", ".join(map(percent, r.get(key, ())))
    return Table("methods", {**columns, "What it is": field("summary")}, records)


def decoders(results: RecognitionResults) -> Table:
    """Each method's score without the decoder and with it."""
    lead = lead_of(results)
    across, within = lead.answering("new patients"), lead.answering("these patients")
    records = [
        {
            "method": name,
            "metric": lead.key,
            "greedy": lead.of(method.greedy),
            "greedy_ci95": across.interval(method.greedy),
            "decoded": lead.of(method),
            "decoded_ci95": across.interval(method),
            "greedy_ci95_within": within.interval(method.greedy),
            "decoded_ci95_within": within.interval(method),
        }
        for name, method in results.methods.items()
        if method.greedy
    ]
    columns = {
        "Method": field("method"),
        f"Greedy {lead.name}": lead.rate("greedy", "greedy_ci95"),
        "With the decoder": lead.rate("decoded", "decoded_ci95"),
    }
    return Table("decoders", columns, records)


def _gains(results: RecognitionResults) -> Table:
    records = [
        {"change": change, "method": name, **as_record(test)}
        for name, method in results.methods.items()
        for change, test in (
            ("training, both greedy", method.greedy_training_gain),
            ("the decoder", method.decoder_gain),
        )
        if test
    ]
    columns = {
        "Method": field("method"),
        "Effect of": field("change"),
        "Verdict": lead_of(results).verdict,
        **lead_of(results).difference,
    }
    return Table("gains", columns, records)


def _against(results: RecognitionResults, reference: str) -> Table:
    records = [
        {"method": name, "reference": reference, **as_record(entry)}
        for name, entry in results.comparisons[reference].items()
    ]
    columns = {"Method": _named, f"Against {reference}": lead_of(results).verdict, **_test(results)}
    return Table(f"against-{reference}", columns, records)


def _site_gains(results: RecognitionResults, gains: SiteGains) -> Table:
    method, reference = results.methods[gains.method].sites, results.methods[gains.reference].sites
    lead = lead_of(results)
    records = [
        {
            "site": site,
            "method": gains.method,
            "reference": gains.reference,
            "speakers": method[site].speakers,
            "reference_wer": reference[site].wer,
            "method_wer": method[site].wer,
            f"reference_{lead.key}": lead.of(reference[site]),
            f"method_{lead.key}": lead.of(method[site]),
            **as_record(entry),
        }
        for site, entry in gains.sites.items()
    ]
    columns = {
        "Site": field("site"),
        "Verdict": lead.verdict,
        gains.reference: lambda r: percent(r[f"reference_{lead.key}"]),
        gains.method: lambda r: percent(r[f"method_{lead.key}"]),
        **_test(results),
        "Speakers": field("speakers"),
    }
    return Table("site-gains", columns, records)


def _sites(results: RecognitionResults) -> Table:
    records = [
        {"site": site, "method": name, **as_record(method.sites[site])}
        for site in results.methods[PRETRAINED].sites
        for name, method in results.methods.items()
    ]
    columns = {
        "Site": field("site"),
        "Method": field("method"),
        **_scores(results),
        "Speakers": field("speakers"),
    }
    return Table("sites", columns, records)


def _groups(results: RecognitionResults) -> Table:
    records = [
        {"column": column, "group": group, "method": name} | as_record(method.groups[column][group])
        for column, found in results.methods[PRETRAINED].groups.items()
        for group in found
        for name, method in results.methods.items()
    ]
    columns = {
        "Group": lambda r: f"{r['column']}: {r['group']}",
        "Method": field("method"),
        **_scores(results),
        "Speakers": field("speakers"),
    }
    return Table("groups", columns, records)


def _rounds(results: RecognitionResults) -> Table:
    lead = lead_of(results)
    records = [
        {"method": name, **as_record(entry)}
        | ({} if method.best_round is None else {"kept": entry.round == method.best_round})
        for name, method in results.methods.items()
        for entry in method.history
    ]
    columns = {
        "Method": field("method"),
        "Round": lambda r: f"{r['round']}{' (kept)' if r.get('kept') else ''}",
        f"Dev {lead.name}": lambda r: percent(r.get(f"dev_{lead.key}")),
        "Training loss": field("loss", ".1f"),
    }
    return Table("rounds", columns, records)


def _cost(results: RecognitionResults) -> Table:
    records = [
        {"method": name, "seconds": m.seconds}
        | ({"mb_up": m.bytes_up / 1e6, "mb_down": m.bytes_down / 1e6} if m.federated else {})
        for name, m in results.methods.items()
        if (m.history or m.personalised) and not m.same_as
    ]
    columns = {
        "Method": field("method"),
        "Minutes": lambda r: f"{r['seconds'] / 60:.1f}",
        "MB from sites": field("mb_up", ".1f"),
        "MB to sites": field("mb_down", ".1f"),
    }
    return Table("cost", columns, records)


def _data(results: RecognitionResults) -> Table:
    protocol = results.protocol
    records = [{"holder": "coordinator", "split": "train", **as_record(protocol.coordinator)}]
    for name, site in protocol.sites.items():
        for split, amount in site.splits.items():
            notes = [f"{n} left out: {why}" for why, n in site.left_out.items() if split == "train"]
            notes += ["withheld: too few speakers"] * (split in site.withheld)
            notes += ["set aside from training"] * (split == "dev" and site.dev_from_train)
            records.append(
                {"holder": name, "split": split, **as_record(amount), "note": "; ".join(notes)}
            )
    columns = {
        **{key.title(): field(key) for key in ("holder", "split", "speakers", "utterances")},
        "Minutes": lambda r: f"{r['seconds'] / 60:.1f}",
    }
    if any(record.get("note") for record in records):
        columns["Note"] = field("note")
    return Table("data", columns, records)
