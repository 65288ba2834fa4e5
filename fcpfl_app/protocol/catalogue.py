"""Every kind of message. The wire, the audit summary and the manual are all read from here."""

import inspect

from fcpfl_app.protocol import backbones, privacy, recognition, screening
from fcpfl_app.protocol.messages import (
    VERSION,
    Body,
    Failure,
    GreetingRequest,
    ProgressRequest,
    Reply,
    Request,
)

REQUESTS: tuple[type[GreetingRequest | ProgressRequest | Request], ...] = (
    GreetingRequest,
    ProgressRequest,
    backbones.ListBackbonesRequest,
    recognition.DescribeDataRequest,
    recognition.DeliverLanguageModelRequest,
    recognition.ClusterSumsRequest,
    recognition.PrepareRequest,
    recognition.RouteRequest,
    recognition.TrainRequest,
    recognition.EvaluateRequest,
    recognition.PersonaliseRequest,
    recognition.DeliverModelRequest,
    screening.DescribeRecordingsRequest,
    screening.ExtractFeaturesRequest,
    screening.FitRequest,
    screening.SumGradientsRequest,
    screening.CalibrateRequest,
    screening.EvaluateClassifiersRequest,
    screening.EvaluateBaselinesRequest,
    screening.RecordVerdictRequest,
    screening.DeliverClassifierRequest,
    privacy.OfferAgainRequest,
    privacy.MaskRequest,
    privacy.UnmaskRequest,
    privacy.SpentRequest,
)
REPLIES: tuple[type[Reply], ...] = (*dict.fromkeys(request.reply for request in REQUESTS), Failure)
_BODIES: tuple[type[Body], ...] = (*REQUESTS, *REPLIES)
KINDS = {kind.wire_name: kind for kind in _BODIES}
DISCLOSES = {reply.wire_name: reply.discloses for reply in REPLIES}

_PAGE = """\
# Messages

These are all the messages that pass between the coordinator and a hospital, in version {version}
of the protocol. The names are those in the hospital's audit log. A hospital can answer any request
with `Failure` instead, which holds an error code and never the error's text. With secure
aggregation, it answers `Add`, `Route`, `Train`, `Measure` and `Fit` with `Offer`, and their numbers
leave in `Masked`.

| Task | Request | What it does | Reply | What leaves the hospital |
|---|---|---|---|---|
{rows}

The command `python -m fcpfl_app.protocol.catalogue` writes this page from the code.
"""


def reference_page() -> str:
    tasks = {"asr": "Recognition", "screening": "Screening", None: "Both"}
    rows = [
        f"| {tasks[getattr(kind, 'task', None)]} | `{kind.wire_name}` "
        f"| {inspect.getdoc(kind)} | `{kind.reply.wire_name}` | {kind.reply.discloses}. |"
        for kind in REQUESTS
    ]
    return _PAGE.format(version=VERSION, rows="\n".join(rows))


if __name__ == "__main__":
    print(reference_page(), end="")
