"""The typed form of adaptation.json."""

from collections.abc import Mapping
from typing import Literal

from fcpfl_app.metrics.results.common import Comparison, DataAmount, Frozen
from fcpfl_app.metrics.results.recognition import Decoding, Metric, Prompts, Score, Stopped


class DevScore(Frozen):
    """The score on the dev rows after one round.

    Attributes:
        round: The round's number, from 1. For one patient, round 0 is the starting model.
        dev_wer: The word error rate.
        dev_cer: The character error rate.
        dev_loss: For one patient, the loss for each token. Otherwise None.
    """

    round: int
    dev_wer: float
    dev_cer: float
    dev_loss: float | None = None


class ClusterUsage(Frozen):
    """How the train utterances fell into the model's clusters.

    Attributes:
        members: The number of utterances in each cluster.
        weights: Their summed weights in each cluster.
        stable: How many utterances are in one cluster.
        boundary: How many are in several.
        unused: How many are in none.
    """

    members: tuple[int, ...]
    weights: tuple[float, ...]
    stable: int
    boundary: int
    unused: int


class Change(Frozen):
    """The scores on a part of the test rows.

    Attributes:
        before: The starting model's.
        after: The saved model's.
        comparison: The paired test of `after` against `before`.
    """

    before: Score
    after: Score
    comparison: Comparison


class LearntPhrases(Frozen):
    """The patient's own words and phrases, which come from the train rows only.

    Attributes:
        entries: How many were found.
        used: Whether the saved model favours them. It does not if they led to more errors.
        without: The trained model's score with the starting model's decoder.
    """

    entries: int
    used: bool
    without: Score


class CurvePoint(Frozen):
    """The test score after adapting on so much speech, without learnt phrases.

    Attributes:
        utterances: The number that were trained on.
        minutes: Their total length.
        wer: The word error rate.
        cer: The character error rate.
    """

    utterances: int
    minutes: float
    wer: float
    cer: float


class PatientResults(Frozen):
    """What is known only after adapting to one patient.

    Attributes:
        unchanged: Whether the saved model is the starting one, because adapting did not help.
        rejected: The adapted model's score, if it did better on the dev rows but worse on test.
        test_rows_chose: Whether the test rows also served as dev rows, which flatters `after`.
        adapted_before: Whether the starting model came from `adapt`, and so may know the test rows.
        phrases: What the decoder learnt, or None if that was not asked for.
        curve: The score against the amount of speech, from none to all. It is empty if it was not
            asked for, or if training did not help.
        more_recordings: Whether more would help, going by the curve's last step.
    """

    unchanged: bool
    rejected: Score | None
    test_rows_chose: bool
    adapted_before: bool
    phrases: LearntPhrases | None
    curve: tuple[CurvePoint, ...]
    more_recordings: Literal["likely", "perhaps", "no sign", "unknown"]


class AdaptationResults(Frozen):
    """The figures in adaptation.json.

    Attributes:
        method: The method that made the model.
        synthetic: Whether any of the speech behind the adapted model is synthetic.
        before: The original model's score on the test rows.
        after: The saved model's score on the same rows. For one patient it is never worse than
            `before`, so a mean over patients flatters unless it takes each `patient.rejected`.
        comparison: The paired test of `after` against `before`, in `lead_metric`. For one
            patient it equals its `within`, the test for that patient.
        prompts: Those three for the test rows whose text is "seen" in the train rows, and for the
            "unseen". A kind without words is absent. What the starting model knew is not known.
        language: The code of the language that was scored, or None for the model's own letters.
        lead_metric: "cer" for a language that is written without spaces, and otherwise "wer".
        decoder: The saved model's decoder. `before` has the same, but for learnt phrases.
        best_round: The round whose model was kept. 0 is the starting model.
        stopped: Why training ended: "fixed", "no gain", "limit" or "no dev", as in a run.
        history: Each round that was scored on the rows that chose the model.
        clusters: How the train utterances fell into the clusters.
        splits: The amount of speech in "train", in "test", and in "dev" if that was used.
        left_out: How many rows were unusable, by reason.
        patient: More results for one patient. None for several.
        summary: For one patient, the findings as paragraphs in plain words. The wording may change.
    """

    method: str
    synthetic: bool
    before: Score
    after: Score
    comparison: Comparison
    prompts: Mapping[Prompts, Change]
    language: str | None
    lead_metric: Metric
    decoder: Decoding
    best_round: int
    stopped: Stopped
    history: tuple[DevScore, ...]
    clusters: ClusterUsage
    splits: Mapping[str, DataAmount]
    left_out: Mapping[str, int]
    patient: PatientResults | None = None
    summary: tuple[str, ...] = ()
