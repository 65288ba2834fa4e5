"""The letters that a backbone can write."""

from dataclasses import dataclass

import regex

from fcpfl_app.corpus import languages, text

# ISO 15924's codes for mixtures and variants, as Unicode's scripts.
_SCRIPTS = {"Aran": "Arab", "Hans": "Hani", "Hant": "Hani", "Jpan": "Hira", "Kore": "Hang"}


@dataclass(frozen=True)
class Alphabet:
    letters: frozenset[str]
    language: str | None = None
    # Tokens of several letters, such as "ch". They may hold a letter that has no token alone.
    groups: frozenset[str] = frozenset()

    def normalise(self, transcript: str) -> str:
        """The words as this model writes them, for its targets and its transcripts."""
        return text.normalise(transcript, self.letters.union(*self.groups), self.language)

    def split(self, normalised: str) -> list[str]:
        """Into letters and groups, the longest first."""
        longest_first = map(regex.escape, sorted(self.groups, key=len, reverse=True))
        return list(regex.findall("|".join([*longest_first, "."]), normalised))

    def lacks(self, normalised: str) -> list[str]:
        return sorted(set(self.split(normalised)) - {" "} - self.letters - self.groups)

    def has_script_of(self, language: str) -> bool:
        script = languages.script(language)
        return bool(regex.search(rf"\p{{{_SCRIPTS.get(script, script)}}}", "".join(self.letters)))


class AnyLetters(Alphabet):
    """Of a model that writes bytes, and so any text."""

    def normalise(self, transcript: str) -> str:
        return text.plain_words(transcript, self.language or languages.ENGLISH)

    def lacks(self, normalised: str) -> list[str]:
        return []
