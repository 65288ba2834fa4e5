"""Lets separate computations share exchanges.

Each is a generator that yields what it wants to ask, and is sent the sums over all parties.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TypeVar

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Features, Floats
from fcpfl_app.clustering.answers import answer
from fcpfl_app.clustering.queries import Arrays, Query, QueryBatch, conforms
from fcpfl_app.privacy.minimum import NO_MINIMUM

K = TypeVar("K", bound=str)
T = TypeVar("T")
Request = tuple[Query, Arrays]
Algorithm = Generator[list[Request], list[Arrays], T]
Ask = Callable[[QueryBatch, Arrays], Arrays]  # one exchange, giving the answers added over parties


def own(features: Features, speakers: Sequence[str]) -> Ask:
    """For a coordinator that holds the features. Nothing leaves it, so nothing is withheld."""
    return lambda batch, given: answer(batch, given, features, speakers, NO_MINIMUM)


def request(query: Query, **given: Floats) -> Algorithm[Arrays]:
    (sums,) = yield [(query, given)]
    return sums


def together(algorithms: Mapping[K, Algorithm[T]]) -> Algorithm[dict[K, T]]:
    """Takes as many exchanges as the longest of them. None sees another's sums."""
    results: dict[K, T] = {}
    waiting: dict[K, list[Request]] = {}
    for name, algorithm in algorithms.items():
        try:
            waiting[name] = next(algorithm)
        except StopIteration as stop:
            results[name] = stop.value
    while waiting:
        sums = iter((yield [item for requests in waiting.values() for item in requests]))
        for name, requests in list(waiting.items()):
            try:
                waiting[name] = algorithms[name].send([next(sums) for _ in requests])
            except StopIteration as stop:
                results[name] = stop.value
                del waiting[name]
    return {name: results[name] for name in algorithms}


def run(algorithm: Algorithm[T], ask: Ask) -> T:
    try:
        requests = next(algorithm)
        while True:
            requests = algorithm.send(_exchange(requests, ask))
    except StopIteration as stop:
        result: T = stop.value
        return result


def _exchange(requests: list[Request], ask: Ask) -> list[Arrays]:
    batch = QueryBatch(queries=[query for query, _ in requests])
    given = {f"{n}.{k}": v for n, (_, arrays) in enumerate(requests) for k, v in arrays.items()}
    sums = ask(batch, given)
    if not conforms(sums, batch.wanted):
        raise RunError(
            "The sums that came back for clustering are not those that were asked for. "
            "Check that every site runs the same release of fcpfl."
        )
    return [{k: sums[f"{n}.{k}"] for k in query.wanted} for n, query in enumerate(batch.queries)]
