"""Federated methods that route each utterance to exactly one cluster."""

from fcpfl_app.recognition.method import Method

FLTAC = Method(
    "fltac",
    "An adapter per cluster at each site; alike adapters are averaged",
    routing="hard",
    feature="embedding",
    sharing="similar",
    tuning="lora",
)
CBFL = Method(
    "cbfl",
    "Every cluster's model trains on everything; only inference is routed",
    routing="hard",
    feature="embedding",
    trains_on_all=True,
)
CPFL_EMBS = Method(
    "cpfl-embs", "One model per hard cluster of embeddings", routing="hard", feature="embedding"
)
CPFL_CHARDIV = Method(
    "cpfl-chardiv", "One model per hard cluster of CharDiv", routing="hard", feature="chardiv"
)
CPFL = Method("cpfl", "One model per hard cluster of fcpfl's features", routing="hard")
