import html

import pylangacq
import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from fcpfl_app import Word
from fcpfl_app.recognition.words import words_of
from fcpfl_app.report.timed_text import FORMATS
from fcpfl_app.report.timed_text.turns import TimedText
from fcpfl_app.speech.decoding import Hypothesis

ODD = 'a "b" <i>c</i> & d --> e,\n*PAR:\tf'


def timed(*turns, seconds=4000.0, media="visit"):
    return TimedText.of(media, seconds, "en", turns)


def said(text, start=0.0, step=0.4):
    return [
        Word(word, start + step * n, start + step * (n + 0.75), 0.9)
        for n, word in enumerate(text.split())
    ]


def written(kind, text, folder):
    (path := folder / f"{FORMATS[kind].name(text.media)}{FORMATS[kind].suffix}").write_text(
        FORMATS[kind].write(text), "utf-8"
    )
    return path


def cues_of(kind, text):
    content = FORMATS[kind].write(text)
    if kind == "srt":
        return [
            (c.start.total_seconds(), c.end.total_seconds(), c.content) for c in srt.parse(content)
        ]

    def seconds(time):
        return time.in_seconds() + time.milliseconds / 1000

    captions = webvtt.from_string(content).captions
    return [(seconds(c.start_time), seconds(c.end_time), html.unescape(c.text)) for c in captions]


@pytest.mark.parametrize("kind", ["srt", "vtt"])
@given(st.lists(st.text("aé'語", min_size=1, max_size=12), max_size=40), st.floats(0, 3))
def test_subtitles_hold_every_word_in_short_cues_at_its_time(kind, texts, step):
    words = said(" ".join(texts), 3595, step)
    cues = cues_of(kind, timed(("", words)))
    assert [word for *_, text in cues for word in text.split()] == texts
    edges = [time for start, end, _ in cues for time in (start, end)]
    assert edges == sorted(edges)
    first = 0
    for start, end, text in cues:
        assert start == pytest.approx(words[first].start, abs=0.05) and 0 < end - start <= 7.001
        assert len(lines := text.splitlines()) <= 2 and max(map(len, lines)) <= 42
        first += len(text.split())


def test_a_language_without_spaces_keeps_its_times_and_gets_no_spaces():
    text = "語言" * 30
    times = [(0.4 * n, 0.4 * n + 0.3) for n in range(60)]
    words = words_of(Hypothesis(text, times, [(c, 1.0) for c in text]), str, 0, 30, spaced=False)
    assert [(word.start, word.end) for word in words] == times
    cues = cues_of("srt", TimedText.of("a", 30, "zh", [("", words)]))
    assert "".join(content for *_, content in cues).replace("\n", "") == text
    assert max(end - start for start, end, _ in cues) <= 7


def test_markup_stays_text_in_subtitles():
    text = timed((ODD, said("<b>x</b> --> {\\an8}y &amp;")))
    (caption,) = webvtt.from_string(FORMATS["vtt"].write(text)).captions
    assert html.unescape(caption.text) == "<b>x</b> --> {\\an8}y &amp;"
    assert html.unescape(caption.voice) == " ".join(ODD.split())
    ((*_, content),) = cues_of("srt", text)
    assert not set("<>{}") & set(content) and len(content.split()) == 4


def test_praat_reads_each_speakers_tiers(tmp_path):
    import parselmouth

    first, second = said('say "ah" é', 1), said("yes", 1.5)
    path = written("textgrid", timed((ODD, first), ("B", second), ("B", said("no", 1.6))), tmp_path)
    grid, name = textgrid.openTextgrid(path, includeEmptyIntervals=False), " ".join(ODD.split())
    assert grid.maxTimestamp == 4000
    entries = grid.getTier(f"{name} - words").entries
    assert [entry.label for entry in entries] == ["say", '"ah"', "é"]
    assert [entry.start for entry in entries] == pytest.approx([1, 1.4, 1.8])
    overlapping = [grid.getTier(f"{own} - utterances").entries for own in ("B", "B (2)")]
    assert [tuple(entry) for (entry,) in overlapping] == [(1.5, 1.8, "yes"), (1.6, 1.9, "no")]
    assert (
        parselmouth.praat.call(parselmouth.read(str(path)), "Get tier name", 2) == f"{name} - words"
    )


def test_chat_is_read_back_with_its_times_and_no_word_becomes_a_code(tmp_path):
    turns = (ODD, said("I'M HERE xxx &uh 0two [x]", 2)), ("B", said("yes", 9))
    path = written("chat", timed(*turns, media="a ,b\n@End"), tmp_path)
    first, second = pylangacq.read_chat(str(path)).utterances()
    assert (first.participant, first.time_marks, second.time_marks) == (
        "SP1",
        (2000, 4300),
        (9000, 9300),
    )
    words = [token.word for token in first.tokens]
    assert len(words) == 7 and words[:2] == ["I'm", "here"]
    assert path.read_text().count("\n@End") == 1


@pytest.mark.parametrize("kind", FORMATS)
def test_a_recording_without_words_gives_a_valid_file(kind, tmp_path):
    path = written(kind, timed(("", []), seconds=0.0001), tmp_path)
    if kind == "textgrid":
        assert not textgrid.openTextgrid(path, False).getTier("words").entries
    elif kind == "chat":
        assert not pylangacq.read_chat(str(path)).utterances()
    else:
        assert not cues_of(kind, timed(("", [])))
