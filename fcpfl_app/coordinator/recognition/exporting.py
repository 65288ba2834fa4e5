"""A trial's model, written to the run folder and sent to each site."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.coordinator.recognition import shipping
from fcpfl_app.coordinator.recognition.model import FederatedModel, arrays_of
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.protocol.messages import Acknowledgement, Envelope, simulated_folder
from fcpfl_app.protocol.recognition import DeliverModelRequest
from fcpfl_app.recognition import export, own_model
from fcpfl_app.recognition.own_parts import OwnParts
from fcpfl_app.speech.backbone import Backbone


@dataclass(frozen=True)
class Exporter:
    setup: Setup
    method: str  # by the name that the user chose
    synthetic: bool
    backbone: Backbone
    run: Path
    personalised: Collection[str] = ()  # the sites that have added their own parts
    vad: bool = True

    def export(self, model: FederatedModel, folder: Path) -> None:
        setup = self.setup
        by_site, files = None, model.networks()
        if setup.plan.method.sharing == "site" and not setup.cohort.simulated:
            by_site, files = model.files(model.sites)  # none, unless format 1 had uploaded them
        elif setup.plan.method.sharing != "cluster":
            whole = self._with_own_parts(model)
            by_site, files = whole.files(sorted({*setup.cohort.names, *whole.sites}))
        spec = setup.plan.spec.model
        card = export.Card.of(
            self.method, self.synthetic, spec, setup.layout, by_site, setup.decoder, self.vad
        )
        export.export(folder, card, self.backbone, files)
        if setup.cohort.simulated:  # a real site does this itself, when the model is delivered
            for site in self.personalised:
                own_model.write(simulated_folder(self.run, site), setup.trial, folder)

    def _with_own_parts(self, model: FederatedModel) -> FederatedModel:
        """Simulated sites keep theirs in the run folder, which is the researcher's own."""
        whole = FederatedModel(model.layout)
        whole.held = dict(model.held)
        for site, number in self.setup.own_rounds.items():
            kept = OwnParts(simulated_folder(self.run, site), self.setup.trial).load(number)
            whole.held |= {(site, part): arrays_of(weights) for part, weights in kept.items()}
        return whole

    def deliver(self, model: FederatedModel, results: Callable[[str], str]) -> None:
        """Each site gets its copy of the results, and the model that serves it."""
        setup, spec = self.setup, self.setup.plan.spec
        envelopes = (
            Envelope(
                DeliverModelRequest(
                    site=shipment.site,
                    spec=spec,
                    layout=setup.layout,
                    trial=setup.trial,
                    own_round=setup.own_rounds.get(shipment.site),
                    networks=shipment.networks,
                    method=self.method,
                    synthetic=self.synthetic,
                    decoder=setup.decoder,
                    vad=self.vad,
                    personalised=shipment.site in self.personalised,
                    results=results(shipment.site) if shipment.last else "",
                ),
                shipment.parts,
            )
            for shipment in shipping.whole_model(
                model, spec.model, setup.cohort.names, setup.own_rounds
            )
        )
        setup.cohort.exchange(envelopes, Acknowledgement)
