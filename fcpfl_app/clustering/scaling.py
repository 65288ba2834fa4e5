"""Standardisation and principal components, from summed moments."""

from dataclasses import dataclass

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.clustering.exchanges import Algorithm, request
from fcpfl_app.clustering.queries import MomentsQuery
from fcpfl_app.clustering.router import ClusteringError
from fcpfl_app.clustering.space import Block

EMBEDDING_COMPONENTS = 8
_ROUNDING = 1e-12  # a variance below this share of the mean square is rounding error


@dataclass(frozen=True)
class Scale:
    block: Block
    spread: Floats  # each column's standard deviation, once placed
    utterances: int
    known: bool  # whether every column has a value from enough speakers


def measure(name: str, width: int, *, standardise: bool) -> Algorithm[Scale]:
    """Without `standardise`, the feature is only centred."""
    reduce = standardise and name == "embedding"
    found = yield from request(MomentsQuery(feature=name, width=width, products=reduce))
    count, defined = round(found["utterances"][0]), found["defined"]
    if not count:
        raise ClusteringError(
            "No site has training rows from enough speakers to help find the clusters. Add "
            "speakers, lower a site's min-speakers, or give the coordinator server rows."
        )
    mean, squares = found["sums"] / np.maximum(defined, 1), found["squares"] / count
    variance = squares - np.square(mean) * defined / count  # an undefined value is average
    floor, components = _ROUNDING * squares, None
    if reduce:
        products = np.zeros((width, width))
        products[np.triu_indices(width)] = found["products"] / count
        strengths, directions = np.linalg.eigh(products - np.outer(mean, mean), UPLO="U")
        floor = floor.sum()
        kept = min(EMBEDDING_COMPONENTS, max(1, int((strengths > floor).sum())))
        variance, rows = strengths[::-1][:kept], directions.T[::-1][:kept]
        # A component's sign is arbitrary, and would otherwise be left to rounding.
        components = (rows * np.sign(rows[np.arange(kept), abs(rows).argmax(1)])[:, None]).tolist()
    varies = variance > np.maximum(floor, 1e-18)
    deviation = np.sqrt(np.where(varies, variance, 1.0))
    block = Block(
        name=name,
        mean=mean.tolist(),
        components=components,
        deviation=deviation.tolist() if standardise else None,
    )
    spread = varies * (1 / np.sqrt(block.width) if standardise else deviation)
    return Scale(block, spread, count, bool(defined.all()))
