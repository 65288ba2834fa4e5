"""What a hospital refuses when its policy requires masks or noise, or forbids histograms."""

from fcpfl_app.protocol.messages import Request
from fcpfl_app.protocol.recognition import ClusterSumsRequest, RouteRequest, TrainRequest
from fcpfl_app.protocol.screening import (
    CalibrateRequest,
    EvaluateClassifiersRequest,
    ExtractFeaturesRequest,
    FitRequest,
    SumGradientsRequest,
)
from fcpfl_app.screening.table import TEST
from fcpfl_app.site.policy import Policy, PolicyError

_PLAIN_SUMS = ClusterSumsRequest | SumGradientsRequest | CalibrateRequest


def check(policy: Policy, request: Request) -> None:
    if policy.secure_aggregation and not request.masking and _gives_a_term(request):
        raise PolicyError("The policy requires secure-aggregation, and the run does not use it.")
    if isinstance(request, SumGradientsRequest) and not policy.histograms:
        raise PolicyError("The policy does not allow histograms, which xgboost-histogram needs.")
    if policy.dp_epsilon and _escapes_noise(request):
        raise PolicyError(
            f"The policy sets dp-epsilon, so {request.wire_name} is refused without noise."
        )


def _gives_a_term(request: Request) -> bool:
    match request:
        case TrainRequest():
            return "site" not in request.layout.owners
        case RouteRequest():
            return request.layout.router.clusters > 1
        case ExtractFeaturesRequest():
            return request.moments
    return isinstance(request, _PLAIN_SUMS | FitRequest)


def _escapes_noise(request: Request) -> bool:
    """Whether it asks for what a run with noise neither covers nor lists as outside."""
    match request:
        case TrainRequest() | FitRequest():
            return not request.noise
        case RouteRequest():
            return request.layout.router.clusters > 1
        case ExtractFeaturesRequest():
            return "wav2vec-pca" in request.spec.feature_sets
        case EvaluateClassifiersRequest():
            return any(candidate.folds != [TEST] for candidate in request.candidates.values())
    return isinstance(request, _PLAIN_SUMS)
