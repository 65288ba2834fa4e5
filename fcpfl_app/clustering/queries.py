"""What the coordinator may ask about a party's features, and the exact form of each answer."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fcpfl_app.base.values import Count, Floats, Items, Share, Text, Value
from fcpfl_app.clustering.router import Fuzzifier, Router
from fcpfl_app.clustering.space import Block
from fcpfl_app.privacy import aggregation

Arrays = dict[str, Floats]
Shapes = dict[str, tuple[int, ...]]
BINS = 20  # of a standardised value, equally likely under a normal distribution


class _Query(Value):
    @property
    def given(self) -> Shapes:
        """The arrays that come with it."""
        return {}


class MomentsQuery(_Query):
    """The first two moments of one feature, in its own units."""

    kind: Literal["moments"] = "moments"
    feature: Text
    width: Count
    products: bool  # of every pair of columns, for principal components

    @property
    def features(self) -> list[str]:
        return [self.feature]

    @property
    def wanted(self) -> Shapes:
        each = (self.width,)
        pairs = {"products": (self.width * (self.width + 1) // 2,)} if self.products else {}
        return {"utterances": (1,), "defined": each, "sums": each, "squares": each, **pairs}


class Group(Value):
    """Candidate sets of centres that share a count and a fuzzifier. None is k-means."""

    candidates: Count
    clusters: Count
    fuzzifier: Fuzzifier | None


class CentresQuery(_Query):
    """The numerator and denominator of Eq. 3, and Eq. 1, for many candidates at once."""

    kind: Literal["step"] = "step"
    blocks: Items[Block]
    groups: Items[Group]

    @property
    def features(self) -> list[str]:
        return [block.name for block in self.blocks]

    @property
    def given(self) -> Shapes:
        centres = sum(group.candidates * group.clusters for group in self.groups)
        return {"centres": (centres, sum(block.width for block in self.blocks))}

    @property
    def wanted(self) -> Shapes:
        centres, candidates = self.given["centres"], sum(g.candidates for g in self.groups)
        return {"sums": centres, "weights": centres[:1], "objectives": (candidates,)}


class _Routed(_Query):
    router: Router

    @property
    def features(self) -> list[str]:
        return self.router.features


class JointHistogramQuery(_Routed):
    """Memberships summed by bin of each of the router's columns, for Eq. 8."""

    kind: Literal["joint"] = "joint"

    @property
    def wanted(self) -> Shapes:
        return {"joint": (len(self.router.centres[0]), self.router.clusters, BINS)}


class GradientQuery(_Routed):
    """Eq. 9's derivatives at given coefficients, whose last column is the intercept."""

    kind: Literal["slope"] = "slope"
    predictors: Items[Text]

    @property
    def given(self) -> Shapes:
        width = sum(b.width for b in self.router.blocks if b.name in self.predictors)
        return {"coefficients": (self.router.clusters, width + 1)}

    @property
    def wanted(self) -> Shapes:
        clusters, width = self.given["coefficients"]
        by_pair = (clusters * (clusters - 1) // 2, width, width)
        return {"gradient": (clusters, width), "curvature": by_pair, "spread": by_pair}


class MembershipHistogramQuery(_Routed):
    """How many memberships lie below the first edge, between edges, and at or above the last."""

    kind: Literal["degrees"] = "degrees"
    edges: Items[Share]

    @property
    def wanted(self) -> Shapes:
        return {"counts": (len(self.edges) + 1,)}


class ProfileQuery(_Routed):
    """Membership-weighted sums of one-value features, in their own units."""

    kind: Literal["profile"] = "profile"
    described: Items[Text]

    @property
    def features(self) -> list[str]:
        return [*self.router.features, *self.described]

    @property
    def wanted(self) -> Shapes:
        shape = (len(self.described), self.router.clusters)
        return {"sums": shape, "weights": shape}


Query = Annotated[
    MomentsQuery
    | CentresQuery
    | JointHistogramQuery
    | GradientQuery
    | MembershipHistogramQuery
    | ProfileQuery,
    Field(discriminator="kind"),
]


class QueryBatch(Value):
    """All that is asked in one exchange. An array's name starts with its query's number."""

    queries: Items[Query]

    @property
    def features(self) -> list[str]:
        """Those that a party needs in order to answer."""
        return sorted({name for query in self.queries for name in query.features})

    @property
    def given(self) -> Shapes:
        """The names and shapes of the arrays that come with the queries."""
        return {
            f"{n}.{k}": s for n, query in enumerate(self.queries) for k, s in query.given.items()
        }

    @property
    def wanted(self) -> Shapes:
        """The names and shapes of the arrays in an answer."""
        return {
            f"{n}.{k}": s for n, query in enumerate(self.queries) for k, s in query.wanted.items()
        }


def conforms(arrays: Mapping[str, Floats], shapes: Shapes) -> bool:
    """Whether these are exactly the arrays named, of finite 64-bit floats."""
    exact = all(array.dtype == np.float64 for array in arrays.values())
    return exact and aggregation.conforms(dict(arrays), shapes)
