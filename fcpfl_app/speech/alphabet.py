"""The letters that a backbone can write."""

from dataclasses import dataclass

from fcpfl_app.corpus import text


@dataclass(frozen=True)
class Alphabet:
    letters: frozenset[str]

    def normalise(self, transcript: str) -> str:
        return text.normalise(transcript, self.letters)

    def lacks(self, normalised: str) -> list[str]:
        return sorted(set(normalised) - {" "} - self.letters)
