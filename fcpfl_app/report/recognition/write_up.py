"""A paragraph of methods for a recognition run."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.recognition import ALONE, LOCAL, PRETRAINED
from fcpfl_app.report import write_up
from fcpfl_app.report.formats import counted, last_name, listed, percent
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import lead_of


def methods(results: RecognitionResults) -> str:
    parts = data(results), _training(results), _scoring(results), write_up.closing(results)
    return " ".join(sentence for part in parts for sentence in part if sentence)


def data(results: RecognitionResults) -> Iterator[str]:
    protocol = results.protocol
    yield from write_up.sites(results, protocol.sites, protocol.simulated, "utterance")
    if protocol.coordinator.utterances:
        yield f"The coordinator had a further {write_up.amount([protocol.coordinator])}."
    if protocol.folds:
        yield (
            f"Each of {protocol.folds} speakers was left out in turn. The test set is that of all "
            "folds, and the other amounts are the first fold's."
        )
    yield (
        f"Of the test utterances, {percent(protocol.seen_speaker_share)} had a speaker and "
        f"{percent(protocol.seen_text_share)} had a text that also occurred in training"
        f"{'' if protocol.simulated else ' at their own site'}."
    )


def _training(results: RecognitionResults) -> Iterator[str]:
    config, lead = results.config, lead_of(results)
    backbone = last_name(results.backbone.name if results.backbone else str(config["backbone"]))
    trained = [n for n, m in results.methods.items() if n != PRETRAINED and not m.personalised]
    if not trained:
        yield f"We scored {backbone} without training it."
        return
    lora = f"LoRA adapters of rank {config['lora-rank']}"
    how = lora if config["tuning"] == "lora" else "full tuning"
    yield f"We trained {backbone} with {how}, by {listed(trained)}."
    if config["tuning"] != "lora" and (own := {"fedlora", "fltac", "fcpfl-plus"} & {*trained}):
        yield f"For {listed(sorted(own))}, {lora} were trained instead."
    if frozen := int(config["frozen-layers"]):
        yield f"The lowest {counted(frozen, 'layer')} stayed frozen."
    if (rate := results.recipe.get("learning-rate", config["learning-rate"])) != "auto":
        seconds = results.recipe.get("batch-seconds", config["batch-seconds"])
        whose = f" of {results.exported}" * (config["tuning"] != "lora" and len(trained) > 1)
        batches = f", with batches of {seconds:g} seconds" if seconds != "auto" else ""
        if config.get("fill-gpu") and config["batch-seconds"] == "auto" and batches:
            batches += " on a CPU" if config["device"] != "cpu" else ""
        yield f"The peak learning rate{whose} was {rate:g}{batches}."
    if (varied := results.recipe.get("augmentation", "none")) != "none":
        yield f"The speech was augmented by {listed(str(varied).split(','))}."
    has_speech = results.protocol.coordinator.utterances > 0
    without = [name for name in trained if name == ALONE or (name == LOCAL and not has_speech)]
    if epochs := int(config["warmup-epochs"]):
        if without != trained:
            where = "the coordinator's" if has_speech else "the sites'"
            yield f"There was a warm-up of {counted(epochs, 'epoch')} on {where} speech."
        if without:
            yield (
                f"In place of a warm-up, the first round of {listed(without)} had "
                f"{counted(epochs, 'more epoch')}."
            )
    if ALONE in trained:
        yield "Under alone, a site with little speech took enough epochs for 20 steps a round."
    if any(len(results.methods[name].history) > 1 for name in trained):
        each = f"of {counted(int(config['local-epochs']), 'local epoch')}"
        if config["rounds"] == "auto":
            yield (
                f"Training took at most {counted(int(config['max-rounds']), 'round')} {each}, and "
                f"the round with the best development {lead.name} was kept."
            )
        else:
            yield f"Training took {counted(int(config['rounds']), 'round')} {each}."
    for name, method in results.methods.items():
        if (found := method.clustering) and name in (results.exported, results.reference):
            kind = (
                "k-means"
                if found.fuzzifier is None
                else f"fuzzy c-means (m = {found.fuzzifier:.2g})"
            )
            if not method.personalised:
                yield (
                    f"For {name}, {kind} gave {counted(found.clusters, 'cluster')} of utterances, "
                    f"on {listed(found.features) or 'no features'}."
                )
    if own_parts := next(
        (m.personalised for m in results.methods.values() if m.personalised), None
    ):
        yield f"Each {own_parts.level} then got its own part, if that helped on development data."
    if sweep := results.sweep:
        chosen = "chosen on development data" if sweep.chosen_on_dev else "the first"
        values = listed([last_name(str(point.value)) for point in sweep.points])
        yield (
            f"We varied {sweep.key} over {values}. The other settings here are those for "
            f"{last_name(str(sweep.chosen))}, which was {chosen}."
        )


def _scoring(results: RecognitionResults) -> Iterator[str]:
    lead, decoder, seeds = lead_of(results), results.decoder, int(results.config["repeats"])
    how = recipe.decoder_name(decoder) if decoder else "greedy decoding"
    chosen = ", whose weights were chosen on development data" * bool(
        decoder and decoder.chosen_on_dev
    )
    yield f"Transcripts came from {how}{chosen}."
    yield recipe.site_phrases(results)
    resampled = "each speaker's utterances" if lead.within else "the speakers"
    yield (
        f"We report the test {lead.unit[:-1]} error rate, pooled over the sites, for "
        f"{counted(seeds, 'training seed')}. Its 95% intervals come from 1,000 resamplings of "
        f"{resampled}, and so hold for {lead.question}."
    )
