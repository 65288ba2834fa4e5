"""Federated methods that train one model for everyone."""

from fcpfl_app.recognition.method import Method

FEDAVG = Method("fedavg", "One model; every site counts equally", averaging="equal")
WEIGHTED = Method("weighted", "One model; sites count by their utterances")
FEDPROX = Method(
    "fedprox", "fedavg, held near each round's model", averaging="equal", proximal=True
)
FEDLORA = Method("fedlora", "One model, of which only adapters train and travel", tuning="lora")
