"""The results of a speech recognition run. Rates are fractions: 0.25 is 25%."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import model_validator

from fcpfl_app.base.parts import Level, OwnKind
from fcpfl_app.metrics.results.common import (
    Comparison,
    ConfigValue,
    DataAmount,
    Frozen,
    Interval,
    Results,
    SiteAmounts,
    require,
)

PRETRAINED, ALONE, LOCAL = "pretrained", "alone", "local"
Metric = Literal["wer", "cer"]
Prompts = Literal["seen", "unseen"]
Question = Literal["new patients", "these patients"]
Stopped = Literal["fixed", "no gain", "limit", "no dev"]


class Score(Frozen):
    """Error rates on a set of test utterances. With several seeds, a rate is their mean.

    Attributes:
        wer: The word error rate, which is `errors / words`. None if there are no words.
        ci95: Its 95% interval for new speakers like these, over speakers and seeds. None if it
            cannot be estimated.
        cer: The character error rate. None if there are no words.
        cer_ci95: Its 95% interval, or None.
        errors: The words that were replaced, missed or added, summed over seeds.
        words: The words that were spoken, summed over seeds.
        speakers: The number of test speakers.
        utterances: The number of test utterances.
        ci95_within: The WER's 95% interval for these same speakers, over each one's utterances
            and over seeds. None if it cannot be estimated, and in older results.
        cer_ci95_within: That of the CER, or None likewise.
    """

    wer: float | None
    ci95: Interval | None
    cer: float | None
    cer_ci95: Interval | None
    errors: int
    words: int
    speakers: int
    utterances: int
    ci95_within: Interval | None = None
    cer_ci95_within: Interval | None = None


class RoundScore(Frozen):
    """One round of training, averaged over seeds.

    Attributes:
        round: The round's number. Round 0 is the warm-up, or the start of `alone`.
        loss: The mean training loss, or None if there is none for this round.
        dev_wer: The WER on the dev split, or None if it was not scored.
        dev_cer: The CER on the dev split, or None if it was not recorded.
    """

    round: int
    loss: float | None
    dev_wer: float | None
    dev_cer: float | None = None


class FeatureProfile(Frozen):
    """How one acoustic feature differs between the clusters.

    Attributes:
        unit: The feature's unit.
        means: Its mean in each cluster, weighted by membership. None where it is withheld.
    """

    unit: str
    means: tuple[float | None, ...]


class FeatureEvidence(Frozen):
    """What feature selection found for one candidate.

    Attributes:
        information: Its mutual information with the cluster memberships, in nats.
        frequency: The share of resamplings in which the L1 regression kept it. None if the
            mutual information filter had already dropped it.
        importance: How far it moves that regression's logits, or None likewise.
    """

    information: float
    frequency: float | None
    importance: float | None


class ClusteringResults(Frozen):
    """A method's clusters, for its first seed. Counts are of the sites' training utterances.

    Attributes:
        clusters: The number of clusters.
        blended: Whether the clusters are adapters inside one model.
        features: The features that were clustered.
        fuzzifier: The exponent of fuzzy c-means, or None for hard clusters.
        threshold: The least membership that puts an utterance in a cluster, or None likewise.
        members: The utterances in each cluster.
        mean_members: The mean of `members`.
        stable: The utterances that are in one cluster.
        boundary: The utterances that are in several.
        unused: The utterances that are in none.
        primary_valid_ratio: All the utterances over the sum of `members`, or None if that is zero.
        site_weights: Each site's summed memberships in each cluster. Empty under secure
            aggregation.
        profiles: What the clusters sound like, by feature.
        xie_beni: The Xie-Beni index for each number of clusters that was tried. Lower is better.
        selection: The evidence on each candidate feature. Empty if nothing was selected.
    """

    clusters: int
    blended: bool
    features: tuple[str, ...]
    fuzzifier: float | None
    threshold: float | None
    members: tuple[int, ...]
    mean_members: float
    stable: int
    boundary: int
    unused: int
    primary_valid_ratio: float | None
    site_weights: Mapping[str, tuple[float, ...]]
    profiles: Mapping[str, FeatureProfile]
    xie_beni: Mapping[int, float]
    selection: Mapping[str, FeatureEvidence]


class Personalised(Frozen):
    """What the sites added to a method's model. The parts themselves never left them.

    Attributes:
        method: The method that they were added to.
        level: "site" for a part for each site, and "patient" for its patients' parts too.
        site_phrases: Whether each site's decoder could learn the phrases of its training rows.
            If so, every figure of this method counts as having used a phrase list.
        kept: For each site and the first seed, what did no harm on dev and so was used: its
            "site" part, a part for any "patient", and its "phrases".
    """

    method: str
    level: Level
    site_phrases: bool
    kept: Mapping[str, tuple[OwnKind, ...]]


class MethodResults(Score):
    """One method: its `Score` over all sites, and these additions.

    Attributes:
        summary: What the method is, in a line.
        federated: Whether sites learn from one another without pooling their speech.
        wer_by_seed: The test WER of each seed. An exported model is the first seed's.
        cer_by_seed: The test CER of each seed. Empty if it was not recorded.
        dev_wer: The dev WER of the round that was tested, or None if it was not scored.
        dev_cer: That round's dev CER, or None if it was not recorded.
        sites: The score at each site.
        groups: The score of each group, as `groups[column][group]`.
        seconds: The time that training and scoring took, for one seed.
        bytes_up: What the sites sent, for one seed.
        bytes_down: What the sites received, for one seed.
        history: The loss and the dev WER of each round.
        same_as: The method whose training this one shares, if any.
        clustering: The clusters, or None for a method without them.
        greedy: The same model's score under greedy decoding. None if the run's decoder is greedy.
        decoder_gain: The paired test of the method's score against `greedy`, or None likewise.
        greedy_training_gain: The paired test of `greedy` against that of `pretrained`, or None
            likewise, and for `pretrained` itself.
        best_round: The round whose model was tested, for the first seed. None in older results,
            where it is the last round.
        stopped: Why the first seed's training ended: the config's "fixed" number of rounds was
            done, the dev score showed "no gain", `max-rounds` was the "limit", or there was
            "no dev" score to go by. None if nothing was trained, and in older results.
        prompts: The scores on test utterances whose text is "seen" in training, and "unseen". A
            kind without utterances is absent. Empty in older results, and if every site withheld
            them. A real site knows only its own training rows.
        prompt_gains: The paired test of each of those against that of `pretrained`.
        personalised: For `NAME+site` and `NAME+patient`, what the sites added. Otherwise None.
            Such a method's rounds are NAME's, and its time and traffic include NAME's.
    """

    wer: float
    summary: str
    federated: bool
    wer_by_seed: tuple[float, ...]
    cer_by_seed: tuple[float, ...] = ()
    dev_wer: float | None
    dev_cer: float | None = None
    sites: Mapping[str, Score]
    groups: Mapping[str, Mapping[str, Score]]
    seconds: float
    bytes_up: int
    bytes_down: int
    history: tuple[RoundScore, ...]
    same_as: str | None = None
    clustering: ClusteringResults | None = None
    greedy: Score | None = None
    decoder_gain: Comparison | None = None
    greedy_training_gain: Comparison | None = None
    best_round: int | None = None
    stopped: Stopped | None = None
    prompts: Mapping[Prompts, Score] = {}
    prompt_gains: Mapping[Prompts, Comparison] = {}
    personalised: Personalised | None = None

    @property
    def site_phrases(self) -> bool:
        """Whether the sites' own phrase lists may have helped its figures."""
        return self.personalised is not None and self.personalised.site_phrases


class SiteGains(Frozen):
    """Whether each site gained by joining.

    Attributes:
        method: The method that is tested.
        reference: What it is tested against. In `site_gains` that is `local`, or failing that
            `alone`, if one was run and the method is federated, and otherwise `pretrained`.
        sites: The method against the reference, on each site's own test speakers.
    """

    method: str
    reference: str
    sites: Mapping[str, Comparison]


class SweepScore(Frozen):
    """One method at one value of a sweep. The attributes are those of `MethodResults`."""

    wer: float
    ci95: Interval | None
    errors: int
    words: int
    dev_wer: float | None
    clustering: ClusteringResults | None = None
    cer: float | None = None
    cer_ci95: Interval | None = None
    ci95_within: Interval | None = None
    cer_ci95_within: Interval | None = None
    dev_cer: float | None = None


class SweepPoint(Frozen):
    """One value of a sweep.

    Attributes:
        value: The swept key's value.
        methods: Each method's score. Empty if the value was refused.
        refused: Why the value gave no clusters, or None if it ran.
        phrase_list: Whether its decoder had a vocabulary or the user's own language model. None
            if it was refused, and in older results.
    """

    value: ConfigValue
    methods: Mapping[str, SweepScore]
    refused: str | None = None
    phrase_list: bool | None = None


class SweepComparison(Comparison):
    """A `Comparison` between two of a sweep's models.

    Attributes:
        value: The swept key's value for the model that is tested.
        method: That model's method.
        reference: The method that it is tested against.
        reference_value: The swept key's value for that one.
    """

    value: ConfigValue
    method: str
    reference: str
    reference_value: ConfigValue


class Stability(Frozen):
    """How one method's lead metric behaves over a sweep. None marks what cannot be estimated.

    Attributes:
        cv: The coefficient of variation of that rate.
        r: Pearson's correlation of that rate with the utterances per cluster.
        p: That correlation's p-value.
    """

    cv: float | None
    r: float | None
    p: float | None


class Sweep(Frozen):
    """A study for each value of one config key.

    Attributes:
        key: The config key.
        chosen: The value that the rest of the results and the exported model are for.
        chosen_on_dev: Whether it had the lowest dev score. If not, it is the first that ran.
        same_split: Whether every value was scored on the same test data.
        points: Each value's scores.
        comparisons: The paired tests between values, and between methods at one value.
        stability: How each method's lead metric varies over the values.
    """

    key: str
    chosen: ConfigValue
    chosen_on_dev: bool
    same_split: bool
    points: tuple[SweepPoint, ...]
    comparisons: tuple[SweepComparison, ...]
    stability: Mapping[str, Stability]


class RecognitionSite(SiteAmounts):
    """A site's `SiteAmounts`, and two additions.

    Attributes:
        withheld_groups: The columns by which the site gave no scores.
        dev_from_train: Whether its dev rows were set aside from its training rows.
    """

    withheld_groups: tuple[str, ...]
    dev_from_train: bool = False


class RecognitionProtocol(Frozen):
    """How the run was carried out, and on what.

    Attributes:
        simulated: Whether the sites were simulated on one machine.
        split_by: What keeps the train, dev and test splits apart.
        seen_text_share: The share of test utterances whose text also occurs in training.
        seen_speaker_share: The share whose speaker does. Real sites count both within their own.
        coordinator: The coordinator's own training speech.
        sites: What each site brought.
        exchanges: How many times the coordinator wrote to the sites and waited for them.
        scored_sites: The sites that scored every method. Only they are in the totals.
        withheld_prompts: The sites that are in no `prompts`, since too few of their speakers said
            one of the two kinds.
        folds: How many speakers were left out in turn, or None for another split. The test amounts
            are then those of all folds. The other amounts, the rounds, the clusters, the decoder's
            weights and the exported model are the first fold's.
    """

    simulated: bool
    split_by: str
    seen_text_share: float
    seen_speaker_share: float
    coordinator: DataAmount
    sites: Mapping[str, RecognitionSite]
    exchanges: int
    scored_sites: tuple[str, ...]
    withheld_prompts: tuple[str, ...] = ()
    folds: int | None = None


class BackboneChoice(Frozen):
    """The pre-trained model that a run started from.

    Attributes:
        name: Its name or folder.
        reason: Why it was taken, as a sentence.
    """

    name: str
    reason: str


class Decoding(Frozen):
    """How a model's output was turned into words.

    Attributes:
        kind: "greedy" takes the likeliest symbol at each step, and "beam" is beam search.
        language_model: "built-in" for the general English model, "own" for a user's, or None.
        lm_weight: How much the language model counted, or None if that does not apply.
        word_bonus: What each written word earned, or None likewise.
        vocabulary: How many words or phrases were favoured.
        chosen_on_dev: Whether the two weights were chosen on dev data.
    """

    kind: Literal["greedy", "beam"]
    language_model: Literal["built-in", "own"] | None = None
    lm_weight: float | None = None
    word_bonus: float | None = None
    vocabulary: int = 0
    chosen_on_dev: bool = False

    @property
    def phrase_list(self) -> bool:
        """Whether words or sentences that the user gave have helped the score."""
        return self.language_model == "own" or self.vocabulary > 0


class RecognitionResults(Results):
    """A recognition run's results.json.

    Attributes:
        task: Always "asr".
        exported: The method whose model is in the run's `model/` folder.
        kept_at_sites: The same name if that method's models stayed at the real sites that trained
            them, so that `model/` holds no weights. Otherwise None.
        methods: Each method's scores, by name. `pretrained` is the backbone before training.
        reference: The method that the first table of `comparisons` tests the others against. It
            is FCPFL when that was run, so it can differ from `exported`.
        comparisons: `comparisons[a][b]` is method b against method a. There is a table for
            `reference`, for `local` or failing that `alone`, and, but in older results, for
            `exported`.
        site_gains: Whether each site gained, or None if `reference` is `pretrained`.
        joining: The exported method, or else the first federated one, against `alone` at each
            site, both with any personalisation. None unless both were run.
        protocol: The split and the amounts of data.
        sweep: Every value's results, or None if the run swept nothing.
        backbone: The pre-trained model, and why it was taken. None in older results.
        language: The code of the language that was scored, or None if the run named none.
        lead_metric: "cer" for a language that is written without spaces, and otherwise "wer".
            Every `Comparison` in these results is a difference in this rate.
        decoder: The decoder that every method was scored with. None in older results, whose
            decoding was greedy.
        lead_question: Which question fits the split. For "these patients", who were heard in
            training, read `ci95_within` and `within`. For "new patients", read `ci95`.
        recipe: The exported method's `learning-rate`, `batch-seconds` and `augmentation`, with
            "auto" worked out. Empty in older results.
        synthetic, incidents, config, versions, privacy: See `Results`.
    """

    task: Literal["asr"]
    exported: str
    kept_at_sites: str | None = None
    methods: Mapping[str, MethodResults]
    reference: str
    comparisons: Mapping[str, Mapping[str, Comparison]]
    site_gains: SiteGains | None
    protocol: RecognitionProtocol
    sweep: Sweep | None = None
    backbone: BackboneChoice | None = None
    language: str | None = None
    lead_metric: Metric = "wer"
    decoder: Decoding | None = None
    lead_question: Question = "new patients"
    joining: SiteGains | None = None
    recipe: Mapping[str, ConfigValue] = {}

    @model_validator(mode="after")
    def _whole(self) -> Self:
        compared = [name for key, table in self.comparisons.items() for name in (key, *table)]
        by_site = [table for table in (self.site_gains, self.joining) if table]
        gains = [name for table in by_site for name in (table.method, table.reference)]
        require([PRETRAINED, self.exported, *compared, *gains], self.methods, "methods")
        require([self.reference], self.comparisons, "comparisons")
        require(["backbone", "repeats"], self.config, "config")
        first = self.methods[PRETRAINED]
        sites = [*first.sites, *(site for table in by_site for site in table.sites)]
        for name, method in self.methods.items():
            require(sites, method.sites, f"methods.{name}.sites")
            for column, groups in first.groups.items():
                require(groups, method.groups.get(column, {}), f"methods.{name}.groups.{column}")
        return self
