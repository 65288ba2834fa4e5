"""Parties in one process, and features with groups planted in them."""

import numpy as np

from fcpfl_app.clustering import fitting
from fcpfl_app.clustering.answers import answer
from fcpfl_app.clustering.exchanges import run
from fcpfl_app.clustering.queries import QueryBatch
from fcpfl_app.clustering.scaling import Scale
from fcpfl_app.clustering.space import Block
from fcpfl_app.features.names import ACOUSTIC, ELEVEN
from fcpfl_app.privacy.minimum import SpeakerMinimum

CATALOGUE = fitting.FeatureCatalogue(
    dict.fromkeys(ELEVEN, 1) | {"mfcc": 13, "embedding": 30, "chardiv": 6}, ELEVEN, tuple(ACOUSTIC)
)
PLANTED = {"mfcc", "voiced-rate", "word-rate"}
KINDS = ["fuzzy", "selected", "embedding", "chardiv"]


class Parties:
    """Rows dealt to sites. Calling it is one exchange."""

    def __init__(self, features, sites=None, speakers=None, min_speakers=1):
        count = len(next(iter(features.values())))
        self.sites = np.zeros(count) if sites is None else np.asarray(sites)
        self.speakers = np.asarray(range(count) if speakers is None else speakers).astype(str)
        self.features, self.min_speakers, self.questions = features, min_speakers, []

    def __call__(self, question, given):
        question = QueryBatch.model_validate_json(question.model_dump_json())
        self.questions.append(question)
        answers = []
        for site in np.unique(self.sites):
            rows = self.sites == site
            held = {name: self.features[name][rows] for name in question.features}
            answers.append(
                answer(
                    question,
                    given,
                    held,
                    self.speakers[rows].tolist(),
                    SpeakerMinimum(self.min_speakers),
                )
            )
        return {name: sum(sums[name] for sums in answers) for name in question.wanted}

    def run(self, algorithm):
        return run(algorithm, self)

    def fit(self, kinds=("fuzzy",), **changes):
        automatic = dict.fromkeys(["features", "clusters", "fuzzifier", "threshold"])
        given = {"max_clusters": 4, "seed": 0, "blended_on": ("mfcc",)}
        settings = fitting.Settings(**automatic | given | changes)
        return fitting.fit(self, settings, kinds, CATALOGUE)


def as_is(points):
    """The scale that leaves the feature "x" unchanged."""
    block = Block(name="x", mean=[0.0] * points.shape[1])
    return Scale(block, points.std(axis=0), len(points), True)


def planted(seed, group):
    random = np.random.default_rng(seed)
    return {
        name: random.normal(size=(len(group), width)) + 4 * group[:, None] * (name in PLANTED)
        for name, width in CATALOGUE.widths.items()
    }
