"""What a report says about the run's privacy."""

import math
from collections.abc import Iterator

from fcpfl_app.metrics.results.common import Privacy
from fcpfl_app.report.formats import listed

EPSILON, DELTA = "\u03b5", "\u03b4"


def rounded_up(epsilon: float) -> float:
    return math.ceil(epsilon * 100) / 100


def sentences(privacy: Privacy, simulated: bool) -> Iterator[str]:
    if privacy.secure_aggregation:
        yield (
            "Secure aggregation was on, so the coordinator saw updates only as sums over the "
            "sites. It still saw each site's counts and scores."
            + " In a simulation the masks protect nothing, since one machine holds all the speech."
            * simulated
        )
    else:
        yield "Secure aggregation was off, so the coordinator saw each site's updates."
    if privacy.epsilon is None:
        yield "Differential privacy was off, so nothing bounds what a model shows of a patient."
    elif not privacy.epsilon:
        yield "Differential privacy was on, and no site sent an update, so nothing was spent."
    else:
        shown = rounded_up(privacy.epsilon)
        times = math.ceil(math.exp(min(shown, 700)) * 10) / 10
        yield (
            f"Differential privacy was on, with {EPSILON} = {shown:.2f} and {DELTA} = "
            f"{privacy.delta:g} at the site that spent most. Given the figures that are listed "
            "below, adding or removing one patient, with all their training recordings, "
            "makes any outcome of the shared training at most "
            f"{times:,.{times < 100:d}f} times as likely, apart from a chance of {DELTA}. "
            "The noise is new in each run, and the intervals here do not include its effect."
        )
    if privacy.hidden_scores:
        yield (
            f"This copy leaves out the scores of {listed(privacy.hidden_scores)}, whose policies "
            "do not share them. The totals include them."
        )
