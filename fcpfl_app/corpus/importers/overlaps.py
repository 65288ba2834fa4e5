"""Where several people speak at once."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from fcpfl_app.corpus.manifest.times import Span

SLACK_SECONDS = 0.1  # times that are set by hand overlap this much without a word in common


class Stretches:
    """The times that at least `depth` of some spans cover, for quick look-up."""

    def __init__(self, spans: Iterable[Span], depth: int = 1) -> None:
        self.spans: list[Span] = []
        edges = (edge for a, b in spans if a < b for edge in ((a, -1), (b, 1)))
        active, since = 0, 0.0
        for time, closes in sorted(edges):
            active -= closes
            if (active, closes) == (depth, -1):
                since = time
            elif (active, closes) == (depth - 1, 1) and since < time:
                self.spans.append((since, time))

    def within(self, span: Span) -> Iterator[Span]:
        first = bisect_right(self.spans, span[0], key=lambda own: own[1])
        for index in range(first, len(self.spans)):
            start, end = self.spans[index]
            if start >= span[1]:
                return
            yield max(start, span[0]), min(end, span[1])

    def outside(self, span: Span) -> list[Span]:
        edges = [span[0], *(time for part in self.within(span) for time in part), span[1]]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


class Voices:
    """Made of every utterance's times."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._crowded = Stretches(spans, depth=2)

    def shared(self, span: Span) -> bool:
        """Whether another utterance is heard in this one, which must be among them."""
        return any(round(b - a, 3) > SLACK_SECONDS for a, b in self._crowded.within(span))
