"""A federated model as Flower holds it: one ArrayRecord, whose keys say whose part an array is.

A key is `shared-0/NAME` or `cluster-2/NAME`. `cluster-2@SITE/NAME` serves that site alone.
`site-0/NAME` is what a site's own part starts from.
"""

from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, unquote

from flwr.app import Array, ArrayRecord

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.recognition.export import Files
from fcpfl_app.recognition.layout import Layout

EVERYONE = ""
Arrays = dict[str, Array]


def arrays_of(weights: Weights) -> Arrays:
    return {name: Array(value) for name, value in weights.items()}


class FederatedModel:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.held: dict[tuple[str, Part], Arrays] = {}  # by the site that it serves, and the part

    @classmethod
    def of_record(cls, layout: Layout, record: ArrayRecord) -> "FederatedModel":
        model = cls(layout)
        parts = {str(part): part for network in layout.networks for part in network}
        for key, array in record.items():
            prefix, _, name = key.partition("/")
            part, _, site = prefix.partition("@")
            if part in parts:
                model.held.setdefault((unquote(site), parts[part]), {})[name] = array
        whole = sum(map(len, model.held.values())) == len(record)
        if not whole or {part for _, part in model.held} != set(parts.values()):
            raise InputError(
                f"The arrays are not those of a model with the parts {', '.join(parts)}. "
                "Start from the study's initial arrays, or from an earlier result of it."
            )
        return model

    @classmethod
    def of_files(
        cls, layout: Layout, read: Callable[[int], Weights], by_site: Files | None = None
    ) -> "FederatedModel":
        """`read` gives a file's weights. Without `by_site`, file n holds network n for everyone."""
        model, seen = cls(layout), dict[int, list[Arrays]]()
        for site, files in (by_site or {EVERYONE: list(range(len(layout.networks)))}).items():
            for network, number in enumerate(files):
                if number not in seen:  # sites that share a file share its memory
                    split = layout.split(read(number), network)
                    seen[number] = list(map(arrays_of, split.values()))
                for part, arrays in zip(layout.networks[network], seen[number], strict=True):
                    model.held[site, part] = arrays
        return model

    @classmethod
    def starting_from(cls, layout: Layout, weights: Weights) -> "FederatedModel":
        return cls.of_files(layout, lambda _: weights, {EVERYONE: [0] * len(layout.networks)})

    def record(self) -> ArrayRecord:
        return ArrayRecord(
            {
                f"{part}{'@' * bool(site)}{quote(site, safe='')}/{name}": array
                for (site, part), arrays in self.held.items()
                for name, array in arrays.items()
            }
        )

    @property
    def sites(self) -> list[str]:
        """Those that have a part of their own here."""
        return sorted({site for site, _ in self.held} - {EVERYONE})

    def arrays(self, site: str, part: Part) -> Arrays:
        """A site that came after the parts were dealt out takes the first site's."""
        for holder in (site, EVERYONE):
            if (holder, part) in self.held:
                return self.held[holder, part]
        return self.held[min(key for key in self.held if key[1] == part)]

    def weights(self, site: str, part: Part) -> Weights:
        return {name: array.numpy() for name, array in self.arrays(site, part).items()}

    def network(self, site: str, number: int) -> Weights:
        parts = {part: self.weights(site, part) for part in self.layout.networks[number]}
        return self.layout.join(parts, number)

    @property
    def network_bytes(self) -> int:
        parts = (self.arrays(EVERYONE, part) for part in self.layout.networks[0])
        return sum(len(array.data) for arrays in parts for array in arrays.values())

    def networks(self) -> Iterator[Weights]:
        """Everyone's, one at a time."""
        return (self.network(EVERYONE, number) for number in range(len(self.layout.networks)))

    def files(self, sites: Iterable[str]) -> tuple[Files, Iterator[Weights]]:
        """The reverse of `of_files`: which files serve each site, and the files' weights."""
        by_site, numbers, sources = Files(), dict[int, int](), list[tuple[str, int]]()
        for site in sites:
            for network, (part, *_) in enumerate(self.layout.networks):
                identity = id(next(iter(self.arrays(site, part).values())).data)
                if numbers.setdefault(identity, len(sources)) == len(sources):
                    sources.append((site, network))
                by_site.setdefault(site, []).append(numbers[identity])
        return by_site, (self.network(site, network) for site, network in sources)
