"""Language models in the cache: users' files by digest, and the tables that are made once."""

import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, write_atomically
from fcpfl_app.corpus import textfile
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoder_spec import BUILT_IN
from fcpfl_app.speech.ngrams import arpa, sphinx, table
from fcpfl_app.speech.ngrams.table import Table

_VERSION = 1  # of the tables
_CURE = "Give an ARPA file, or plain text with one sentence on each line."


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
        raise InputError("The language model is not the file that was chosen. Copy it again.")
    _keep(raw, digest, Path("The language model"))


def content(digest: str) -> bytes:
    """The user's file as it was given."""
    path = path_of(digest)
    if path.exists() and hashlib.sha256(raw := path.read_bytes()).hexdigest() == digest:
        return raw
    raise InputError(
        f"The language model is missing or damaged in {path.parent}. "
        "Give its file again with language-model."
    )


def is_plain_text(digest: str) -> bool:
    return _plain_lines(digest) is not None


def lines_among(digest: str, sentences: Sequence[str], backbone: Backbone) -> list[bool]:
    """Which sentences are lines of a plain text, as they are scored. An ARPA file has no lines."""
    lines = set(_sentences(_plain_lines(digest) or [], backbone))
    return [backbone.scoring_text(sentence).lower() in lines for sentence in sentences]


def load(language_model: str, backbone: Backbone) -> Table:
    """By `DecoderSpec.language_model`. Plain text is read as that backbone's scoring text."""
    if language_model == BUILT_IN:
        source = sphinx.english_model().read_bytes()
        name = hashlib.sha256(source).hexdigest()
        return _open(_made(name, lambda: table.pack(*sphinx.read(source))))
    if table.is_whole(made := _table_path(language_model)):
        return _open(made)
    if (lines := _plain_lines(language_model)) is None:
        text = _text(content(language_model), path_of(language_model))
        return _open(_made(language_model, lambda: _packed(text)))
    if not (sentences := _sentences(lines, backbone)):
        raise InputError(f"The language model's text holds no words. {_CURE}")
    name = hashlib.sha256(json.dumps(sentences).encode()).hexdigest()
    return _open(_made(name, lambda: _packed(arpa.of_sentences(sentences))))


def _keep(raw: bytes, digest: str, path: Path) -> None:
    if not table.is_whole(_table_path(digest)):
        if arpa.is_arpa(text := _text(raw, path)):
            _made(digest, lambda: _packed(text, path))
        elif not any(map(str.isalpha, text)):
            raise InputError(f"{path} holds no words. {_CURE}")
    with _writing():
        write_atomically(path_of(digest), raw)


def _text(raw: bytes, path: Path) -> str:
    if raw.startswith(b"\x1f\x8b"):
        try:
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(textfile.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file. Copy it again.") from error
        if len(raw) > textfile.MAX_BYTES:
            raise InputError(
                f"{path} unpacks to more than {textfile.MAX_BYTES // 10**6} MB. "
                "Give a smaller or pruned model."
            )
    try:
        text = textfile.decode(raw, path)[0]
    except InputError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text, and fcpfl reads no binary language model. {_CURE}")
    return text


def _plain_lines(digest: str) -> list[str] | None:
    if table.is_whole(_table_path(digest)):
        return None
    text = _text(content(digest), path_of(digest))
    return None if arpa.is_arpa(text) else textfile.split_lines(text)


def _sentences(lines: Sequence[str], backbone: Backbone) -> list[str]:
    return [text for line in lines if (text := backbone.scoring_text(line).lower())]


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
            f"The language model cannot be kept in {folder} ({error.strerror}). "
            "Set FCPFL_CACHE to a writable folder with room."
        ) from error


_open = lru_cache(maxsize=4)(Table)
