"""One recording's words and times, as files for players and annotation tools."""

from collections.abc import Callable
from typing import NamedTuple

from fcpfl_app.report.timed_text import annotations, subtitles
from fcpfl_app.report.timed_text.turns import TimedText


class Format(NamedTuple):
    suffix: str
    write: Callable[[TimedText], str]
    name: Callable[[str], str] = str  # from the recording's to the document's


FORMATS = {
    "srt": Format(".srt", subtitles.srt),
    "vtt": Format(".vtt", subtitles.vtt),
    "textgrid": Format(".TextGrid", annotations.textgrid),
    "chat": Format(".cha", annotations.chat, annotations.media_name),
}
