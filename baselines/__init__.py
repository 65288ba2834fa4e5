"""The methods that FCPFL is compared with. Internal, like `fcpfl_app`."""

from baselines.clustered import CBFL, CPFL, CPFL_CHARDIV, CPFL_EMBS, FLTAC
from baselines.references import ALONE, CENTRALISED, FINETUNED, LOCAL
from baselines.single_model import FEDAVG, FEDLORA, FEDPROX, WEIGHTED
from fcpfl_app.recognition.method import FCPFL, FCPFL_PLUS, PRETRAINED, Catalogue

_ALL = (
    *(PRETRAINED, ALONE, FINETUNED, LOCAL, CENTRALISED),
    *(FEDAVG, WEIGHTED, FEDPROX, FEDLORA),
    *(FLTAC, CBFL, CPFL_EMBS, CPFL_CHARDIV, CPFL, FCPFL, FCPFL_PLUS),
)
METHODS: Catalogue = {method.name: method for method in _ALL}
