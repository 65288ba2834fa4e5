"""What the language model and the vocabulary add to the score of a text, as it is spelled."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fcpfl_app.speech.ngrams.table import START, Table
from fcpfl_app.speech.ngrams.words import starting_with
from fcpfl_app.speech.phrases import Phrases

# Natural logarithms. Stored models rely on them, so a change needs a new field in DecoderSpec.
UNKNOWN_WORD = -12.0  # of a word that the language model lacks,
UNKNOWN_LETTER = -2.0  # and of each of its letters
LISTED_WORD = -11.0  # of such a word if the vocabulary has it
PHRASE_LETTER = 0.5  # the bonus for each letter of a vocabulary's phrase


class Context(NamedTuple):
    """All of a text that matters for the score of what follows."""

    history: tuple[str, ...]  # the last whole words
    word: str  # the letters of the word that is being spelled
    phrase: str  # the start of a phrase


@dataclass(frozen=True)
class TextScores:
    models: tuple[Table, ...]  # their probabilities are averaged
    phrases: Phrases | None
    lm_weight: float
    word_bonus: float

    def start(self) -> Context:
        phrase = self.phrases.advance("", " ")[0] if self.phrases else ""
        return Context(self._after((), START), "", phrase)

    def write(self, context: Context, letters: str) -> tuple[Context, float]:
        """The score is that of the words and phrases which the letters and spaces complete."""
        (history, word, phrase), score = context, 0.0
        for letter in letters:
            if letter != " ":
                word += letter
            elif word:
                if self.models:
                    score += self.lm_weight * self._word(history, word) + self.word_bonus
                history, word = self._after(history, word), ""
            else:
                continue
            if self.phrases:
                phrase, length = self.phrases.advance(phrase, letter)
                score += PHRASE_LETTER * length
        return Context(history, word, phrase), score

    def outlook(self, word: str, phrase: str) -> float:
        """A guess at what an unfinished word and phrase will add, to rank them among whole ones."""
        score = PHRASE_LETTER * len(phrase.strip())
        if self.models and word:
            best = max(
                *(model.likeliest_starting(word) for model in self.models),
                LISTED_WORD if self._listed(word) else _unknown(word),
            )
            score += self.lm_weight * best + self.word_bonus
        return score

    def _listed(self, prefix: str) -> str | None:
        """The vocabulary's first word that starts so."""
        if not self.phrases:
            return None
        found = starting_with(prefix, self.phrases.words)
        return self.phrases.words[found.start] if found.stop > found.start else None

    def _word(self, history: tuple[str, ...], word: str) -> float:
        least = LISTED_WORD if self._listed(word) == word else _unknown(word)
        return max(self._mean(history, word), least)

    def _mean(self, history: tuple[str, ...], word: str) -> float:
        total = sum(math.exp(model.log_probability(history, word)) for model in self.models)
        return math.log(total / len(self.models)) if total else -math.inf

    def _after(self, history: tuple[str, ...], word: str) -> tuple[str, ...]:
        return (*history, word)[-self._reach :] if self._reach else ()

    @cached_property
    def _reach(self) -> int:
        """How many earlier words matter."""
        return max((model.order for model in self.models), default=1) - 1


def _unknown(word: str) -> float:
    return UNKNOWN_WORD + UNKNOWN_LETTER * len(word)
