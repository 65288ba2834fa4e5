"""A site's answer to a request for own parts. They stay here, and only dev sums leave."""

import hashlib
import shutil
from collections.abc import Sequence

from fcpfl_app.base.model_folder import weights_path
from fcpfl_app.base.parts import OwnKind
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.metrics.counts import tally
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.recognition import ErrorSums, PersonaliseReply, PersonaliseRequest
from fcpfl_app.recognition import personalisation, scoring
from fcpfl_app.recognition.decoder_set import DecoderSet
from fcpfl_app.recognition.local_rounds import PATIENCE, Rounds
from fcpfl_app.recognition.patient.phrases import with_phrases
from fcpfl_app.recognition.patient.scorer import Scorer
from fcpfl_app.recognition.personal_store import SITE, Index, PersonalStore
from fcpfl_app.site.recognition import models
from fcpfl_app.site.recognition.data import SiteData
from fcpfl_app.site.recognition.loaded import runner_for
from fcpfl_app.speech.decoders import build_decoder
from fcpfl_app.speech.spec import AdaptationSpec


def personalise(request: PersonaliseRequest, data: SiteData, parts: Parts) -> PersonaliseReply:
    store = models.personal_store(request, data)
    for number, weights in models.networks_in(request, data, parts):
        write_weights(weights_path(store.incoming, number), weights)
    if not request.last:
        return PersonaliseReply(site=request.site, complete=False)
    numbers = range(len(request.layout.networks))
    start = [read_weights(weights_path(store.incoming, number)) for number in numbers]
    shutil.rmtree(store.incoming)

    fitter, train, dev = _fitter(request, data, store), data.splits["train"], data.splits["dev"]
    only_patient = request.level == "patient" and fitter.has_one_patient(train, dev)
    store.begin(_name(request, data, start) + "-only-patient" * only_patient)
    fitter.fit_site(start, [] if only_patient else train, dev)
    del start
    patients = fitter.fit_patients(train, dev) if request.level == "patient" else {}
    plain = Index(level=request.level, decoder=request.decoder, patients=patients)
    index, sums = _with_best_decoder(request, data, fitter, plain)
    store.finish(index)
    kept: dict[OwnKind, bool] = {
        "site": store.helped(SITE),
        "patient": any(number is not None for number in patients.values()),
        "phrases": index.decoder != request.decoder,
    }
    return PersonaliseReply(site=request.site, kept=[k for k in kept if kept[k]], dev=sums)


def _name(request: PersonaliseRequest, data: SiteData, start: Sequence[Weights]) -> str:
    """Without the level and the phrases, so that a change of those trains nothing again."""
    settings = request.model_dump_json(
        include={"layout", "recipe", "seed", "most_rounds", "decoder"}
    )
    digest = hashlib.sha256(f"{data.fingerprint}/{data.backbone.digest}/{settings}".encode())
    for weights in start:
        for name in sorted(weights):
            digest.update(weights[name].tobytes())
    return digest.hexdigest()


def _fitter(
    request: PersonaliseRequest, data: SiteData, store: PersonalStore
) -> personalisation.Personaliser:
    runner = runner_for(request.spec.model, data)
    return personalisation.Personaliser(
        store,
        Scorer(runner, request.layout, languages.lead_metric(data.backbone.language)),
        build_decoder(request.decoder, data.backbone, held_out=data.held_out_texts),
        AdaptationSpec(
            training=request.recipe,
            seed=request.seed,
            device=data.device,
            cache_gb=request.spec.cache_gb,
        ),
        Rounds(request.most_rounds, PATIENCE),
    )


def _with_best_decoder(
    request: PersonaliseRequest, data: SiteData, fitter: personalisation.Personaliser, index: Index
) -> tuple[Index, ErrorSums]:
    """With the phrases of the training rows, if they are wanted and do no harm on dev."""
    dev, specs = data.splits["dev"], [request.decoder]
    if not any(data.backbone.scoring_text(u.row.text) for u in dev):
        return index, ErrorSums()
    if request.phrases:  # first, so that they win a tie
        texts = (u.row.text for u in data.splits["train"])
        specs.insert(0, with_phrases(request.decoder, texts, data.backbone))
    decoders = DecoderSet(
        [build_decoder(spec, data.backbone, held_out=data.held_out_texts) for spec in specs]
    )
    scorer, secret = fitter.scorer, resampling_secret(dev)
    heard = personalisation.transcribe(
        fitter.store, index, scorer.runner, scorer.layout, dev, decoders
    )
    sums = [
        ErrorSums.total([tally(scoring.beside_references(dev, own, data.backbone), secret)])
        for own in decoders.unpack(heard)
    ]
    best = min(range(len(specs)), key=lambda at: sums[at].errors_in(scorer.metric))
    return index.model_copy(update={"decoder": specs[best]}), sums[best]
