"""Language models in the cache: users' files by digest, and the tables that are made once."""

import gzip
import hashlib
import io
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

from filelock import FileLock

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, content_hash, write_atomically
from fcpfl_app.corpus import languages, textfile
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoder_spec import BUILT_IN
from fcpfl_app.speech.ngrams import arpa, sphinx, table
from fcpfl_app.speech.ngrams.table import Table
from fcpfl_app.speech.ngrams.words import spelling

_VERSION = 1  # of the tables
_TELLING_WORDS = 5  # a shorter sentence turns up inside others by chance
_CURE = "so give an ARPA file, or plain text with one sentence on each line."


def path_of(digest: str) -> Path:
    """Where a user's file is kept, if this machine has it."""
    return cache_root() / "language-models" / digest


def store(path: Path) -> str:
    """Check a user's ARPA file or plain text, gzipped or not, keep it, and return its SHA-256."""
    raw = textfile.read_bytes(path)
    digest = hashlib.sha256(raw).hexdigest()
    _keep(raw, digest, path)
    return digest


def keep(raw: bytes, digest: str) -> None:
    """Store a file that came from a coordinator or an exported model."""
    if hashlib.sha256(raw).hexdigest() != digest:
        raise InputError("The language model is not the file that was chosen, so copy it again.")
    _keep(raw, digest, Path("The language model"))


def content(digest: str) -> bytes:
    """The user's file as it was given."""
    path = path_of(digest)
    if path.exists() and hashlib.sha256(raw := path.read_bytes()).hexdigest() == digest:
        return raw
    raise InputError(
        f"The language model is missing or damaged in {path.parent}, "
        "so give its file again with language-model."
    )


def suits_built_in(backbone: Backbone) -> bool:
    """A model that was stored with no language is English if its letters are."""
    language = backbone.language or backbone.default_language
    return language is not None and languages.base(language) == languages.ENGLISH


def words_of(text: str, backbone: Backbone) -> str:
    """As a language model counts them."""
    return " ".join(spelling(backbone.scoring_text(text), backbone.language).split())


def load(name: str, backbone: Backbone, held_out: Sequence[str] = ()) -> tuple[Table, ...]:
    """The models whose probabilities are to be averaged.

    Args:
        name: A `DecoderSpec.language_model`.
        backbone: Plain text is read as its scoring text.
        held_out: Transcripts that will be scored. Plain text loses the lines that hold one.
    """
    if name == BUILT_IN:
        return (_english(),)
    scoring = _Scoring.of(backbone)
    if _sentences(name, scoring) is None:
        return (_open(_made(name, lambda: _packed(_text(content(name), path_of(name))))),)
    own = _of_text(name, scoring, frozenset(words_of(text, backbone) for text in held_out))
    # A clinic's few pages alone would turn every other sentence into one of theirs.
    return (*own, _english()) if suits_built_in(backbone) else own


@dataclass(frozen=True)
class _Scoring:
    """A backbone as a key of the caches below. Its alphabet alone decides its scoring text."""

    alphabet: Alphabet
    cache: Path
    backbone: Backbone = field(compare=False)

    @classmethod
    def of(cls, backbone: Backbone) -> Self:
        return cls(backbone.alphabet, cache_root(), backbone)


def _english() -> Table:
    source = sphinx.english_model()
    return _open(_made(content_hash(source), lambda: table.pack(*sphinx.read(source.read_bytes()))))


@lru_cache(maxsize=2)
def _sentences(digest: str, scoring: _Scoring) -> tuple[str, ...] | None:
    """None for an ARPA file."""
    if table.is_whole(_table_path(digest)):
        return None
    if arpa.is_arpa(text := _text(content(digest), path_of(digest))):
        return None
    lines = (words_of(line, scoring.backbone) for line in textfile.split_lines(text))
    if not (sentences := tuple(filter(None, lines))):
        raise InputError(f"The language model's text holds no words, {_CURE}")
    return sentences


@lru_cache(maxsize=16)
def _of_text(digest: str, scoring: _Scoring, held_out: frozenset[str]) -> tuple[Table, ...]:
    lines = _sentences(digest, scoring) or ()
    kept = [line for line, held in zip(lines, _held_by(lines, held_out), strict=True) if not held]
    name = hashlib.sha256(json.dumps(kept).encode()).hexdigest()
    return (_open(_made(name, lambda: _packed(arpa.of_sentences(kept)))),) if kept else ()


def _held_by(lines: Iterable[str], sentences: frozenset[str]) -> Iterator[set[str]]:
    """For each line, the sentences that it equals, and the long ones that it contains."""
    by_start = defaultdict(list)
    for sentence in sentences:
        if len(words := sentence.split()) >= _TELLING_WORDS:
            by_start[tuple(words[:_TELLING_WORDS])].append(sentence)
    for line in lines:
        words = line.split()
        starts = zip(*(words[first:] for first in range(_TELLING_WORDS)), strict=False)
        begun = (sentence for start in starts for sentence in by_start.get(start, ()))
        yield {text for text in begun if f" {text} " in f" {line} "} | ({line} & sentences)


def _keep(raw: bytes, digest: str, path: Path) -> None:
    if not table.is_whole(_table_path(digest)):
        if arpa.is_arpa(text := _text(raw, path)):
            _made(digest, lambda: _packed(text, path))
        elif not any(map(str.isalpha, text)):
            raise InputError(f"{path} holds no words, {_CURE}")
    with _writing():
        write_atomically(path_of(digest), raw)


def _text(raw: bytes, path: Path) -> str:
    if raw.startswith(b"\x1f\x8b"):
        try:
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(textfile.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file, so copy it again.") from error
        if len(raw) > textfile.MAX_BYTES:
            raise InputError(
                f"{path} unpacks to more than {textfile.MAX_BYTES // 10**6} MB, "
                "so give a smaller or pruned model."
            )
    try:
        text = textfile.decode(raw, path)[0]
    except InputError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text and fcpfl reads no binary language model, {_CURE}")
    return text


def _packed(text: str, name: object = "The language model") -> bytes:
    return table.pack(*arpa.read(text, name))


def _table_path(name: str) -> Path:
    return path_of(f"{name}.table-{_VERSION}")


def _made(name: str, make: Callable[[], bytes]) -> Path:
    path = _table_path(name)
    if not table.is_whole(path):
        # The lock spares sites that start together the same work and memory.
        with _writing(), FileLock(path.with_suffix(".lock")):
            if not table.is_whole(path):
                write_atomically(path, make())
    return path


@contextmanager
def _writing() -> Iterator[None]:
    folder = path_of("")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # a user's text may be private
        yield
    except OSError as error:
        raise InputError(
            f"The language model cannot be kept in {folder} ({error.strerror}), "
            "so set FCPFL_CACHE to a writable folder with room."
        ) from error


_open = lru_cache(maxsize=4)(Table)
