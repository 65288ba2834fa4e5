"""From an utterance's features to its memberships."""

from collections.abc import Mapping
from typing import Any

from fcpfl_app.clustering.fitting import FeatureCatalogue
from fcpfl_app.features.names import ACOUSTIC, ELEVEN


def feature_catalogue(backbone_config: Mapping[str, Any]) -> FeatureCatalogue:
    wide = {"embedding": backbone_config["hidden_size"], "chardiv": backbone_config["vocab_size"]}
    return FeatureCatalogue(dict.fromkeys(ELEVEN, 1) | {"mfcc": 13} | wide, ELEVEN, tuple(ACOUSTIC))
