"""The methods that FCPFL is compared with. Internal, like `fcpfl_app`."""

from baselines.references import FINETUNED
from baselines.single_model import FEDAVG, FEDLORA, FEDPROX, WEIGHTED
from fcpfl_app.method import FCPFL, PRETRAINED, Catalogue

METHODS: Catalogue = {
    method.name: method
    for method in (PRETRAINED, FINETUNED, FEDAVG, WEIGHTED, FEDPROX, FEDLORA, FCPFL)
}
