"""What the language model and the vocabulary add to the score of a text, as it is spelled."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fcpfl_app.speech.ngrams.table import END, START, UNKNOWN, Table
from fcpfl_app.speech.phrases import Phrases, starting_with

# Natural logarithms. Stored models rely on them, so a change needs a new field in DecoderSpec.
UNKNOWN_WORD = -12.0  # of a word that the language model lacks,
UNKNOWN_LETTER = -2.0  # and of each of its letters
LISTED_WORD = -11.0  # of such a word if the vocabulary has it
PHRASE_LETTER = 0.5  # the bonus for each letter of a vocabulary's phrase


class Context(NamedTuple):
    """All of a text that matters for the score of what follows."""

    history: tuple[int, ...]  # the last whole words, by their numbers in the language model
    word: str  # the letters of the word that is being spelled
    phrase: str  # the start of a phrase


@dataclass(frozen=True)
class TextScores:
    model: Table | None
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
                if self.model:
                    score += self.lm_weight * self._word(self.model, history, word)
                    score += self.word_bonus
                history, word = self._after(history, word), ""
            else:
                continue
            if self.phrases:
                phrase, length = self.phrases.advance(phrase, letter)
                score += PHRASE_LETTER * length
        return Context(history, word, phrase), score

    def finish(self, context: Context) -> float:
        context, score = self.write(context, " ")
        if self.model and (end := self.model.numbers.get(END)) is not None:
            score += self.lm_weight * self.model.log_probability(context.history, end)
        return score

    def outlook(self, word: str, phrase: str) -> float:
        """A guess at what an unfinished word and phrase will add, to rank them among whole ones."""
        score = PHRASE_LETTER * len(phrase.strip())
        if self.model and word:
            best = UNKNOWN_WORD + UNKNOWN_LETTER * len(word)
            if len(known := self.model.unigrams[starting_with(word, self.model.words)]):
                best = max(best, float(known.max()))
            if self._listed(word):
                best = max(best, LISTED_WORD)
            score += self.lm_weight * best + self.word_bonus
        return score

    def _listed(self, prefix: str) -> list[str]:
        """The vocabulary's first word that starts so, if it has one."""
        if not self.phrases:
            return []
        found = starting_with(prefix, self.phrases.words)
        return self.phrases.words[found.start : min(found.stop, found.start + 1)]

    def _word(self, model: Table, history: tuple[int, ...], word: str) -> float:
        number = model.numbers.get(word)
        return max(
            -math.inf if number is None else model.log_probability(history, number),
            UNKNOWN_WORD + UNKNOWN_LETTER * len(word),
            LISTED_WORD if self._listed(word) == [word] else -math.inf,
        )

    def _after(self, history: tuple[int, ...], word: str) -> tuple[int, ...]:
        if not self.model or self.model.order == 1:
            return ()
        number = self.model.numbers.get(word, self.model.numbers.get(UNKNOWN))
        return () if number is None else (*history, number)[1 - self.model.order :]
