"""Finding a vocabulary's phrases in a text that grows letter by letter."""

from collections.abc import Iterable

from fcpfl_app.speech.ngrams.words import starting_with


class Phrases:
    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {f" {phrase} " for phrase in phrases}  # only whole words count
        self._ordered = sorted(self._phrases)
        self.words = sorted({word for phrase in self._phrases for word in phrase.split()})

    def advance(self, begun: str, letter: str) -> tuple[str, int]:
        """Take the text's next letter or space.

        Args:
            begun: The longest end of the text so far that may still grow into a phrase.
            letter: What is written next.

        Returns:
            The same for the longer text, and the length of the longest phrase that it ends with.
        """
        ends = [(begun + letter)[first:] for first in range(len(begun) + 1)]
        return (
            next((end for end in ends if self._can_grow(end)), ""),
            next((len(end.strip()) for end in ends if end in self._phrases), 0),
        )

    def _can_grow(self, text: str) -> bool:
        found = starting_with(text, self._ordered)
        return bool(found.stop - found.start > (text in self._phrases))
