"""A user's list of words and phrases to favour."""

from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.textfile import read_lines
from fcpfl_app.speech.decoder_spec import MAX_PHRASE_LENGTH, MAX_PHRASES

_CURE = "so write one word or phrase on each line."


def read_vocabulary(path: Path) -> tuple[str, ...]:
    """The file's different lines, in their order, without blank ones."""
    lines = [" ".join(line.split()) for line in read_lines(path)]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_PHRASE_LENGTH:
            raise InputError(
                f"{path}, line {number}, is longer than {MAX_PHRASE_LENGTH} characters, {_CURE}"
            )
    phrases = tuple(dict.fromkeys(line for line in lines if any(map(str.isalnum, line))))
    if not phrases:
        raise InputError(f"{path} holds no words, {_CURE}")
    if len(phrases) > MAX_PHRASES:
        raise InputError(
            f"{path} has more than {MAX_PHRASES:,} entries, "
            "so shorten it or give it as the language-model."
        )
    return phrases
