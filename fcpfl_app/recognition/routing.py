"""From an utterance's features to its memberships."""

from collections.abc import Sequence
from typing import Any

from fcpfl_app.base.values import Floats
from fcpfl_app.clustering.fitting import FeatureCatalogue
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features.extraction import extract
from fcpfl_app.features.names import ACOUSTIC, ELEVEN, TIMBRE
from fcpfl_app.speech.backbone import Backbone, CtcBackbone
from fcpfl_app.speech.runner import Runner


def feature_catalogue(backbone: Backbone) -> FeatureCatalogue:
    widths = dict.fromkeys(ELEVEN, 1) | {"mfcc": 13, TIMBRE: 12}
    widths["embedding"] = backbone.embedding_width
    if isinstance(backbone, CtcBackbone):
        widths["chardiv"] = backbone.symbols
    return FeatureCatalogue(widths, ELEVEN, tuple(ACOUSTIC))


def memberships(runner: Runner, router: Router, clips: Sequence[Clip]) -> Floats:
    return router.memberships(extract(runner, clips, router.features), len(clips))


def usage_of(weights: Floats) -> dict[str, Any]:
    """Sums over utterances x clusters. A stable utterance is in one, a boundary one in several."""
    homes = (weights > 0).sum(axis=1)
    return {
        "members": (weights > 0).sum(axis=0).tolist(),
        "weights": weights.sum(axis=0).tolist(),
        "stable": int((homes == 1).sum()),
        "boundary": int((homes > 1).sum()),
        "unused": int((homes == 0).sum()),
    }
