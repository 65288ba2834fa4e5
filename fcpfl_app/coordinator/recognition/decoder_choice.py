"""The one decoder of a study, with its weights chosen on dev from the sites' error counts.

The untrained and the warmed-up model both have a say, so that the choice favours neither side of
the comparison that the report makes.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import scores
from fcpfl_app.coordinator.recognition.checkpoints import PLAIN_SCORING, Checkpoints, Round
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.corpus import languages
from fcpfl_app.protocol.recognition import ErrorSums, EvaluateReply
from fcpfl_app.speech.decoder_spec import DecoderSpec

_FORMAT = 1
_TRIAL = "decoder"


class Chosen(Value):
    decoder: DecoderSpec
    on_dev: bool = False


def _name(*values: object) -> str:
    """A field that is added with a default leaves it as it is."""
    plain = [v.model_dump(exclude_defaults=True) if isinstance(v, Value) else v for v in values]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:12]


def scoring_key(plan: Plan, decoder: DecoderSpec) -> str:
    """Names one of a warm-up's dev scores."""
    splits = plan.spec.splits
    as_in_format_2 = (
        splits.split_by in ("speaker", "utterance") and splits.simulated_min_speakers == 1
    )
    plain = decoder.kind == "greedy" and not splits.dev_from_train and as_in_format_2
    return PLAIN_SCORING if plain else _name(splits, decoder)


class DecoderChoice:
    def __init__(
        self, wanted: DecoderSpec, plan: Plan, enrolment: Enrolment, progress: Progress, store: Path
    ) -> None:
        """A resumed run finds the choice in `store`, as does a sweep's study of the same speech."""
        self._candidates, self._enrolment, self._progress = wanted.candidates(), enrolment, progress
        spec = plan.spec
        name = _name(wanted, spec.splits, spec.backbone_digest, spec.model.language)
        self._path, self._default = store / f"decoder-{name}.json", Chosen(decoder=wanted)

    @property
    def is_open(self) -> bool:
        return len(self._candidates) > 1 and not self._path.exists()

    @property
    def chosen(self) -> Chosen:
        if len(self._candidates) == 1:
            return self._default
        return Chosen.model_validate(read_versioned(self._path, _FORMAT))

    def settle(self, plan: Plan, warm: Checkpoints | None) -> None:
        """`warm` holds the plan's warm-up, if the study trains at all."""
        dev = self._on_dev(plan, warm) if self._enrolment.has_dev else []
        chosen, metric = self._default, languages.lead_metric(plan.spec.model.language)
        if dev and dev[0].words:
            errors = [(sums.errors_in(metric), sums.character_errors) for sums in dev]
            chosen = Chosen(decoder=self._candidates[errors.index(min(errors))], on_dev=True)
            self._progress.say(
                f"Decoder: dev speech gives the language model a weight of "
                f"{chosen.decoder.lm_weight:g}, and each word a bonus of "
                f"{chosen.decoder.word_bonus:g}"
            )
        write_versioned(self._path, _FORMAT, chosen.model_dump(mode="json"))

    def _on_dev(self, plan: Plan, warm: Checkpoints | None) -> list[ErrorSums]:
        """Each candidate's sums over the sites and the two models."""
        cohort, candidates = self._enrolment.cohort, self._candidates
        activity = "Choosing the decoder's weights on dev"
        with self._progress.step("decoder", activity, may_be_cached=True):
            untrained = scores.of_one_model(cohort, plan, _TRIAL, None, "dev", candidates)
        found = [list(_by_site(untrained, n).values()) for n in range(len(candidates))]
        if warm and (state := warm.state()):
            keys = [scoring_key(plan, candidate) for candidate in candidates]
            with self._progress.step((warm.folder, "dev"), "Scoring the warm-up on dev"):
                warmed = scores.of_one_model(
                    cohort, plan, _TRIAL, warm.weights(), "dev", candidates
                )
            # The chosen one's is the score of round 0, which so needs no pass of its own.
            loss = state.history[0].loss
            rounds = [
                Round.of(0, loss, _by_site(warmed, n), cohort.names) for n in range(len(keys))
            ]
            known = state.scores | dict(zip(keys, rounds, strict=True))
            warm.amend(state.model_copy(update={"scores": known}))
            found = [[*own, *entry.dev.values()] for own, entry in zip(found, rounds, strict=True)]
        return [ErrorSums.total(own) for own in found]


def _by_site(replies: Mapping[str, EvaluateReply], candidate: int) -> dict[str, ErrorSums]:
    return {
        site: reply.alternatives[candidate - 1] if candidate and reply.total else reply.sums
        for site, reply in replies.items()
    }
