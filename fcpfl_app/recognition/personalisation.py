"""Adding a site's part to a model, and then a part for each of its patients.

Each is kept only if it makes no more errors on its owner's dev rows than the model before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcpfl_app.base import seeds
from fcpfl_app.base.parts import Part
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.recognition import scoring
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.local_rounds import Networks, Rounds
from fcpfl_app.recognition.patient.fitting import Fit, Fitter
from fcpfl_app.recognition.patient.held_back import FEWEST_TO_TRAIN, takes
from fcpfl_app.recognition.patient.scorer import Scorer
from fcpfl_app.recognition.personal_store import SITE, Index, PersonalStore
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

FEWEST_DEV = 2  # utterances of a patient. One alone would choose by chance.
Speech = Sequence[Utterance]


@dataclass(frozen=True)
class Personaliser:
    store: PersonalStore
    scorer: Scorer  # for the layout of the method's model
    decoder: Decoder
    spec: AdaptationSpec
    rounds: Rounds

    def has_one_patient(self, train: Speech, dev: Speech) -> bool:
        """Whether the site's part and its only patient's would learn from the same rows."""
        return len({u.row.speaker for u in (*train, *dev)}) == 1 and self._enough(train, dev)

    def fit_site(self, start: Networks, train: Speech, dev: Speech) -> None:
        """The store ends with the site's model, which is `start` if nothing beat that."""
        if self.store.has(SITE):
            return
        if train and self._with_words(dev):
            fit = self._fit(self.scorer, start, train, dev, "site")
            self.store.save(SITE, fit.networks, helped=fit.round > 0)
        else:
            self.store.save(SITE, start, helped=False)

    def fit_patients(self, train: Speech, dev: Speech) -> dict[str, int | None]:
        """Everyone who has training rows, with the number of their part if they get one."""
        site, found = self.store.networks(SITE), dict[str, int | None]()
        for number, speaker in enumerate(sorted({u.row.speaker for u in train})):
            part = Part("patient", number)
            if not self.store.has(part):
                own = [[u for u in rows if u.row.speaker == speaker] for rows in (train, dev)]
                networks = self._fit_patient(site, own[0], own[1])
                self.store.save(part, networks, helped=bool(networks))
            found[speaker] = number if self.store.helped(part) else None
        return found

    def _fit_patient(self, site: Networks, train: Speech, dev: Speech) -> Networks:
        """Their one network, or none if the site's model serves them as well."""
        if not self._enough(train, dev):
            return []
        runner, layout = self.scorer.runner, self.scorer.layout
        degrees = memberships(runner, layout.router, [u.clip for u in train])
        start = layout.mixed(site, layout.router.fusion_weights(degrees).mean(axis=0))
        scorer = replace(self.scorer, layout=layout.of_one_mix)
        fit = self._fit(scorer, [start], train, dev, f"patient {train[0].row.speaker}")
        # The fit has beaten only the mix, and the site's model routes each utterance.
        (before,) = self.scorer.transcribe(site, dev, [self.decoder])
        (after,) = scorer.transcribe(fit.networks, dev, [self.decoder])
        helped = after.errors <= before.errors if fit.round else after.errors < before.errors
        return fit.networks if helped else []

    def _fit(self, scorer: Scorer, start: Networks, train: Speech, dev: Speech, whose: str) -> Fit:
        spec = self.spec.model_copy(update={"seed": seeds.derive(self.spec.seed, whose)})
        # Silently, since a simulated site's log is the coordinator's.
        return Fitter(scorer, self.decoder, start, dev, spec).fit(
            train, self.rounds, lambda _: None
        )

    def _enough(self, train: Speech, dev: Speech) -> bool:
        counts = [len(takes(rows, self.spec.seed)) for rows in (train, self._with_words(dev))]
        return counts[0] >= FEWEST_TO_TRAIN and counts[1] >= FEWEST_DEV

    def _with_words(self, rows: Speech) -> Speech:
        return [u for u in rows if self.scorer.runner.recogniser.backbone.scoring_text(u.row.text)]


def transcribe(
    store: PersonalStore,
    index: Index,
    runner: Runner,
    layout: Layout,
    utterances: Speech,
    decoder: Decoder,
) -> list[str]:
    """Each utterance by its speaker's part, or else by the site's. The order is kept."""
    owners = [index.patients.get(u.row.speaker) for u in utterances]
    texts: dict[int, str] = {}
    for places in grouped(range(len(utterances)), owners.__getitem__):
        number, own = owners[places[0]], [utterances[place] for place in places]
        part = SITE if number is None else Part("patient", number)
        work = scoring.transcription_of(runner, layout if part == SITE else layout.of_one_mix, own)
        found = replace(work, decoder=decoder).of_whole(store.networks(part))
        texts.update(zip(places, found, strict=True))
    return [texts[place] for place in range(len(utterances))]
