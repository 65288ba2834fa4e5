"""Parts of a file, which a decoder can read as if they were a file of their own."""

import io
import os
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

Piece = range | bytes  # positions in the file, or bytes that stand in for some


@dataclass(frozen=True)
class Excerpt:
    path: Path
    pieces: tuple[Piece, ...]
    whole: bool = False  # it is the file as it stands

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    def without(self, start: int, stop: int) -> "Excerpt":
        pieces, at = [], 0
        for piece in self.pieces:
            pieces += [piece[: max(0, start - at)], piece[max(0, stop - at) :]]
            at += len(piece)
        return Excerpt(self.path, tuple(filter(None, pieces)))

    def head(self, size: int) -> bytes:
        with Reader(self) as reader:
            return reader.read(size)


class Reader(io.RawIOBase):
    def __init__(self, excerpt: Excerpt, *, seekable: bool = True) -> None:
        self.name = f"recording{excerpt.path.suffix}"  # some formats have no header to go by
        self._pieces, self._seekable, self._at = excerpt.pieces, seekable, 0
        self._starts = [0, *accumulate(map(len, excerpt.pieces))]
        self._file = excerpt.path.open("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """-1 for a place before the start: the callers are C libraries, which take no exception."""
        at = offset + {os.SEEK_CUR: self._at, os.SEEK_END: self._starts[-1]}.get(whence, 0)
        if not 0 <= at < 2**62:
            return -1
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        target, done = memoryview(buffer).cast("B"), 0
        while done < len(target) and self._at < self._starts[-1]:
            index = bisect_right(self._starts, self._at) - 1
            piece = self._pieces[index][self._at - self._starts[index] :][: len(target) - done]
            if isinstance(piece, range):
                self._file.seek(piece.start)
                piece = self._file.read(len(piece))
            if not piece:  # the file has shrunk
                break
            target[done : done + len(piece)] = piece
            done += len(piece)
            self._at += len(piece)
        return done

    def close(self) -> None:
        if hasattr(self, "_file"):  # a reader that could not open its file is closed too
            self._file.close()
        super().close()
