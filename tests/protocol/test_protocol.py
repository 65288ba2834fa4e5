import json
import subprocess
import sys
from pathlib import Path

import pytest
from flwr.app import Context, RecordDict

from fcpfl_app.protocol import catalogue, wire
from fcpfl_app.protocol.messages import Body, Envelope, Failure
from fcpfl_app.protocol.recognition import TrainRequest
from fcpfl_app.site import gate

LIMITS = {
    "string": [{"maxLength"}],
    "array": [{"maxItems"}],
    "integer": [{"minimum", "maximum"}, {"minimum", "exclusiveMaximum"}],
}


def unbounded(schema, path=""):
    if isinstance(schema, list):
        return [place for item in schema for place in unbounded(item, path)]
    if not isinstance(schema, dict) or {"enum", "const"} & set(schema):
        return []
    kind = schema.get("type") if isinstance(schema.get("type"), str) else None
    loose = kind in LIMITS and not any(keys <= set(schema) for keys in LIMITS[kind])
    if kind == "object" and schema.get("additionalProperties") is not False:
        loose = not {"maxProperties", "propertyNames"} & set(schema)
    return [path] * loose + [p for key, v in schema.items() for p in unbounded(v, f"{path}/{key}")]


def test_the_search_for_unbounded_fields_finds_them():
    class Loose(Body):
        count: int
        names: dict[str, list[bool]]

    assert len(unbounded(Loose.model_json_schema())) == 3


@pytest.mark.parametrize("kind", catalogue.REQUESTS, ids=lambda kind: kind.__name__)
def test_every_field_of_a_request_is_bounded(kind):
    assert unbounded(kind.model_json_schema()) == []


def test_the_catalogue_has_every_kind_under_the_name_that_old_audit_logs_use():
    def descendants(kind):
        return [kind, *(d for child in kind.__subclasses__() for d in descendants(child))]

    named = {kind for kind in descendants(Body) if "wire_name" in vars(kind)}
    assert named == set(catalogue.KINDS.values())
    released = (
        "Hello Presence Done Failure Survey Census Prepare Add Sums Route Usage Train Update Score "
        "Scores Deliver Enrol Roster Measure Measured Fit Fitted Examine Examined Compare Compared "
        "DeliverClassifier"
    )
    assert set(released.split()) <= set(catalogue.KINDS)


def test_the_manual_has_the_page_that_the_catalogue_writes():
    page = Path(__file__).parents[2] / "docs/reference/messages.md"
    assert page.read_text() == catalogue.reference_page()


def test_it_loads_without_torch():
    script = "import sys, fcpfl_app.protocol.catalogue; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "fcpfl_app.protocol.screening" in loaded
    assert not loaded & {"torch", "transformers", "flwr"}


@pytest.mark.parametrize(
    "change",
    [
        {"version": 99},
        {"kind": "Shell"},
        {"kind": "Done"},
        {"epochs": 10**9},
        {"learning_rate": -1.0},
    ],
    ids=str,
)
def test_a_site_answers_a_request_that_it_cannot_accept_with_a_code(plain, corpus, change):
    sent = plain.grid.tasks(TrainRequest)[0]
    content = wire.pack(Envelope(sent.body, sent.parts))
    fields = json.loads(content["body"]["json"])
    for key, value in change.items():
        (fields["recipe"] if key in fields["recipe"] else content["body"])[key] = value
    content["body"]["json"] = json.dumps(fields)
    node = {"partition-id": 0, "num-partitions": 1}
    reply = gate.answer(content, Context(1, 1, node, RecordDict(), {"manifest": str(corpus)}))
    assert wire.unpack(reply) == Envelope(Failure(site=sent.body.site, code="protocol"))
