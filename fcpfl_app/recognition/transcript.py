"""What transcribing gives. These are part of the Python API."""

from dataclasses import dataclass

from fcpfl_app.recognition.words import Word


@dataclass(frozen=True)
class Segment:
    """One piece of a recording, which was transcribed on its own.

    Attributes:
        start: Where it begins, in seconds.
        end: Where it ends, in seconds.
        text: Its words.
        memberships: One number for each of the model's clusters. They sum to 1.
        words: The words of `text`, with their times in the whole recording.
    """

    start: float
    end: float
    text: str
    memberships: tuple[float, ...]
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Transcript:
    """What a recogniser heard in one recording.

    Attributes:
        text: The words.
        memberships: The segments' memberships, averaged by duration.
        segments: The pieces, in order. Together they cover the recording.
        has_speech: False if no voice was found. The text is then empty, and the memberships even.
    """

    text: str
    memberships: tuple[float, ...]
    segments: tuple[Segment, ...]
    has_speech: bool = True

    @property
    def words(self) -> tuple[Word, ...]:
        """Those of all the segments."""
        return tuple(word for segment in self.segments for word in segment.words)
