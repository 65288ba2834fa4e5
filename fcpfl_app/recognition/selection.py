"""Which single network of a model is exported, and how to say so truthfully."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.manifest import PATIENT, Row, fold
from fcpfl_app.metrics.results.recognition import ALONE, LOCAL, PRETRAINED
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.speech import adapters

Part = Literal["whole", "site", "patient", "cluster", "mix"]


@dataclass(frozen=True)
class Wish:
    """What the user asked for."""

    site: str | None = None
    patient: str | None = None
    cluster: int | None = None  # from 1, as the report counts
    mix: bool = False


@dataclass(frozen=True)
class Selection:
    model: SavedModel
    wish: Wish
    has_patients_part: bool
    rows: Sequence[Row]  # of the manifest: those of the site or patient, if it names them

    @property
    def clusters(self) -> int:
        return self.model.card.layout.router.clusters

    @property
    def _is_one_sites(self) -> bool:
        return isinstance(self.model.card.slots, dict)

    @property
    def part(self) -> Part:
        if self.clusters > 1:
            return "mix" if self.wish.cluster is None else "cluster"
        if self.has_patients_part:
            return "patient"
        return "site" if self._is_one_sites or self._has_own_parts else "whole"

    @property
    def _has_own_parts(self) -> bool:
        method = self.model.card.method
        return method in (ALONE, LOCAL) or "+" in method

    @property
    def is_patient_data(self) -> bool:
        marked = self.model.is_adapted
        of_own_rows = self.part == "mix" or bool(self.wish.patient)  # its card has their score
        return marked or self._has_own_parts or self._is_one_sites or of_own_rows

    @property
    def whose_rows(self) -> str:
        """A manifest that names no sites or speakers may hold anyone's."""
        site, patient = self.wish.site, self.wish.patient
        if patient and self.rows[0].speaker == patient:
            return f"patient {patient}"
        return f"site {site}" if site and self.rows[0].site else "the whole manifest"

    def check(self) -> None:
        wish, folder, clusters = self.wish, self.model.folder, self.clusters
        if clusters == 1:
            if wish.cluster is not None or wish.mix:
                option = "--mix" if wish.mix else "--cluster"
                raise InputError(f"This model of {folder} is one network. Leave {option} out.")
            return
        if wish.cluster is not None:
            if wish.mix:
                raise InputError("--cluster and --mix ask for two models. Keep one of them.")
            if not 1 <= wish.cluster <= clusters:
                raise InputError(f"{folder} has {clusters} clusters. Give one of 1 to {clusters}.")
        elif not self.rows or not (wish.mix or wish.site or wish.patient):
            raise InputError(
                f"{folder} is {clusters} models, one for each cluster, and an export holds one. "
                f"Add --cluster with one of 1 to {clusters}. Or add --manifest with --site, "
                "--patient or --mix, for the mix of clusters that fits those recordings."
            )

    @property
    def rows_for_mix(self) -> list[Row]:
        """Test rows only if there are no others. Their words play no part either way."""
        return [row for row in self.rows if row.split != "test"] or list(self.rows)

    def mix(self, measure: Callable[[Sequence[Row]], Floats]) -> Floats:
        """Each cluster's share. `measure` gives the rows' memberships."""
        if self.part != "mix":
            return np.asarray(np.eye(self.clusters)[(self.wish.cluster or 1) - 1])
        router = self.model.card.layout.router
        return np.asarray(router.fusion_weights(measure(self.rows_for_mix)).mean(axis=0))

    def networks(self, mix: Floats) -> list[tuple[float, Weights]]:
        """With their shares. A stock model has none."""
        trained = self.model.trained or []
        if self.model.card.layout.mixes_adapters:
            return [(1.0, adapters.merged(trained[0], mix))]
        return [(float(s), weights) for s, weights in zip(mix, trained, strict=False) if s]

    def describe(self, mix: Floats) -> str:
        wish, method, clusters = self.wish, self.model.card.method, self.clusters
        owner = f"site {wish.site}" if wish.site else "one site"
        if self.model.is_adapted and not self._has_own_parts:
            method = "adapted" if method == PRETRAINED else f"adapted {method}"
        if method == PRETRAINED:
            return "This is the pre-trained model. fcpfl has not trained it."
        if self.part == "whole":
            return f"This is the whole {method} model."
        if self.part == "site":
            return f"This is the {method} model of {owner}. Other sites have other models."
        if self.part == "patient":
            return f"This is the {method} model of patient {wish.patient}, with their own part."
        whole = "It is NOT the whole model, which mixes its clusters anew for each recording."
        is_own = self._is_one_sites or self._has_own_parts
        model = f"the {method} model of {owner}" if is_own else f"the {method} model"
        if self.part == "cluster":
            return f"This is cluster {wish.cluster} of the {clusters} in {model}. {whole}"
        shares = ", ".join(f"{share:.0%}" for share in mix)
        return (
            f"This is one fixed mix of the {clusters} clusters in {model} ({shares}), "
            f"which fits the recordings of {self.whose_rows}. {whole}"
        )


def rows_meant(rows: Sequence[Row], wish: Wish, chose_weights: Wish) -> list[Row]:
    """A name that only narrows the rows must be in the manifest, or the mix would be everyone's."""
    found = list(rows)
    for column, name, needed in (
        ("site", wish.site, chose_weights.site is None),
        ("speaker", wish.patient, chose_weights.patient is None),
    ):
        if name is None or not found:
            continue
        same: Callable[[str], str] = fold if column == "site" else str
        if own := [row for row in found if same(getattr(row, column)) == same(name)]:
            found = own
        elif needed or any(getattr(row, column) not in ("", PATIENT) for row in found):
            raise InputError(
                f"{rows[0].manifest} has no rows whose {column} is {name!r}. Give it as the "
                "manifest has it, or give a manifest of only those rows with --mix."
            )
    return found
