"""What can be told at a site without listening."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.metrics.shortcuts import Association, association
from fcpfl_app.protocol.screening import EvaluateBaselinesReply, EvaluateBaselinesRequest, Scores
from fcpfl_app.screening import references
from fcpfl_app.site.screening.data import SiteData
from fcpfl_app.site.screening.scoring import tested


def score_baselines(request: EvaluateBaselinesRequest, data: SiteData) -> EvaluateBaselinesReply:
    spec, scores = request.spec, dict[str, Scores]()
    train, test = ([u.row for u in part] for part in data.rows.splits.values())
    if test and request.mean is not None:
        scores["mean"] = tested(data, spec, [np.full(len(test), request.mean)])
    if train and test:
        found = (
            references.predicted_scores(train, test)
            if spec.target
            else references.predictions(train, test, spec.labels)
        )
        scores |= {name: tested(data, spec, [predicted]) for name, predicted in found.items()}
    people = list(grouped(data.rows.splits["train"], lambda u: (u.row.speaker, u.row.label)))
    means = np.array([np.mean([u.row.score or 0 for u in own]) for own in people])
    labels = np.unique([own[0].row.label for own in people], return_inverse=True)[1]

    def with_trait(trait: Callable[[Utterance], float]) -> Association | None:
        values = np.array([np.mean(list(map(trait, own))) for own in people])
        known = np.isfinite(values)
        if not data.node.minimum.met(_speakers([people[at] for at in np.flatnonzero(known)])):
            return None
        return association(values[known], (means if spec.target else labels)[known])

    associations: dict[Literal["age", "length"], Association | None] = {
        "age": with_trait(lambda u: references.age_of(u.row)),
        "length": with_trait(lambda u: u.clip.seconds if u.row.recorded else np.nan),
    }
    return EvaluateBaselinesReply(
        site=request.site,
        scores=scores,
        associations={name: found for name, found in associations.items() if found},
    )


def _speakers(people: Sequence[Sequence[Utterance]]) -> int:
    return len({own[0].row.speaker for own in people})
