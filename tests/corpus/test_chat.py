# ruff: noqa: RUF001
import re

import pylangacq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.corpus.importers import chat, chat_file
from fcpfl_app.corpus.importers.chat_file import Turn
from fcpfl_app.corpus.importers.chat_words import spoken
from tests.corpus.sounds import imported, record, refusal, write

SCREENING = ("--task", "screening")
# Where pylangacq leaves a code in, so cannot be the reference.
SAID = {
    "pauses-and-events": "I want a cookie please|who are you|he said and left|that is funny|"
    "foo bar|a b c d",
    "words-markers": "ice cream|twenty five|okay|jajaja|definitely|no|hello|leha|afgedroog",
    "words-prosody": "no I don't want to|please eat your dinner|we need to do something|"
    "we need to do something|that is something else",
}
TARGETS = {"tika": "kitty", "lɛɾɪ": "later"}  # pylangacq keeps the IPA
WRITTEN = r"\w[\w'-]*"


def cha(path, *lines, group="", age="", sex="", languages="eng"):
    """A turn's times follow a bullet, as in •0_1000."""
    head = [
        "@UTF8",
        "@Begin",
        f"@Languages:\t{languages}",
        "@Participants:\tPAR Participant, INV Investigator",
        f"@ID:\teng|Pitt|PAR|{age}|{sex}|{group}||Participant|18||",
        "@ID:\teng|Pitt|INV|||||Investigator|||",
    ]
    text = "\n".join([*head, *lines, "@End", ""])
    return write(path, re.sub(r"•(\d+_\d+)", "\x15\\1\x15", text))


def visit(path, audio=None, **person):
    record(audio or path.with_suffix(".wav"), 2, rate=8000)
    cha(path, "*INV:\tgo on . •0_500", "*PAR:\tthe boy . •500_1500", **person)


@pytest.mark.parametrize(
    ("coded", "said"),
    [
        ("<the boy> [/] the boy [//] girl &-um &+fe fell .", "the boy the boy girl um fe fell"),
        ("&uh no [x 3] <oh dear> [x 2] !", "uh no no no oh dear oh dear"),
        ("stoo [: stool] [* p:n] [x 2] fallin(g) . [+ gram]", "stoo stoo fallin"),
        ("+< (be)cause (.) 0is &=laughs [x 2] kind_of b@l +...", "cause kind of b"),
        ("\u21abb-b\u21abboy &{l=laughs hi &}l=laughs mean$v \u2193", "boy hi mean"),
        ("tell (th)'em (i)t's here", "tell 'em t's here"),
        ("ra↫b↫bbit like↫ike-ike↫ ↫r-r-r↫run .", "rabbit like run"),
        ("⌈2 yes ⌉2 ⌊3no⌋3 wa⌈4it⌉4 <so> [>1] .", "yes no wait so"),
        ("°soft° ∆&=laughs∆ ☺&-um☺ ↑0is ∙hhh .hh ⁇maybe⁇ ⇗ +≈", "soft um maybe"),
        ("fu\u1f29nny \u03abso tired\u03ab \u0294oh bu\u02b0t ≋", "funny so tired oh but"),
        ("\u1f29μέρα .", "\u1f29μέρα"),
        ("((door slams)) (long pause) in (1.5) (laughs) .", "in"),
        ("l\u025bɾ\u026a@u [: later] [* p:n] [//] later .", "later later"),
        ("tika@u [* p:n] [: kitty cat] [x 2] .", "kitty cat kitty cat"),
        ("<ə@u baɪ> [:: good+bye] &+ʃ shoe .", "good bye shoe"),
        ("zɪb@u [: x@n] or zɪb@u or tika@u", "xxx or xxx or tika"),
        ("a [inaudible] b (( )) c (two words) d [?]", "a xxx b xxx c xxx d"),
    ],
)
def test_the_words_are_what_was_said(coded, said):
    assert " ".join(spoken(coded)) == said


@pytest.mark.parametrize("coded", ["<a b", "a > b", "a [: b", "a ] b", "a [x 99999999999]"])
def test_a_malformed_turn_is_not_guessed_at(coded):
    with pytest.raises(ValueError, match=r"stray|too much"):
        spoken(coded)


WORD = st.text("abcdefg", min_size=1, max_size=5)
FORMS = ["{}", "&-{}", "&+{}", "&{}", "{}@o", "(un){}", "{}:", "{} [: other]", "{} [* s:r]"]
CODES = [
    "(.)",
    "(1.5)",
    "&=laughs",
    "0is",
    "[^ note]",
    "[/]",
    "+<",
    "&*INV:yes",
    "\x151_2\x15",
    ",",
]


def grouped(parts, code, times):
    inside = " ".join(coded for coded, _ in parts)
    said = [word for _, words in parts for word in words]
    return (
        (f"<{inside}> [x {times}]", said * times) if code is None else (f"<{inside}> {code}", said)
    )


PARTS = st.recursive(
    st.builds(lambda word, form: (form.format(word), [word]), WORD, st.sampled_from(FORMS))
    | st.sampled_from([(code, []) for code in CODES]),
    lambda part: st.builds(
        grouped,
        st.lists(part, min_size=1, max_size=3),
        st.sampled_from([None, "[//]", "[>]", "[=! sighs]"]),
        st.integers(1, 3),
    ),
    max_leaves=6,
)


@given(st.lists(PARTS, max_size=5), st.sampled_from([".", "+...", "+//?", '+"/.', "? [+ exc]"]))
def test_no_code_adds_or_costs_a_word(parts, end):
    coded = " ".join([*(coded for coded, _ in parts), end])
    assert spoken(coded) == [word for _, words in parts for word in words]


@given(st.text("ab x2<>[]()&=+-@_:.0'\x15", max_size=30))
def test_any_line_gives_clean_words_or_is_refused(coded):
    try:
        assert all(re.fullmatch(r"[abx20'-]+", word) for word in spoken(coded))
    except ValueError as error:
        assert re.search("stray|too much", str(error))


def test_every_sample_gives_its_spoken_words_and_times(real_data):
    paths = sorted((real_data / "chat").glob("*.cha"))
    assert len(paths) == 28
    for path in paths:
        theirs = pylangacq.CHAT.from_strs([path.read_text(encoding="utf-8")], strict=False)
        utterances = [u for u in theirs.utterances() if u.participant]
        words = [[TARGETS.get(w, w) for w in re.findall(WRITTEN, u.audible)] for u in utterances]
        turns = chat_file.read(path).turns
        said = "|".join(" ".join(spoken(turn.text)) for turn in turns)
        assert said == SAID.get(path.stem, "|".join(map(" ".join, words))), path.name
        marks = [(t.speaker, t.span and tuple(round(1000 * s) for s in t.span)) for t in turns]
        assert marks == [(u.participant, u.time_marks) for u in utterances]


def test_turns_are_kept_or_counted_and_a_misaligned_mor_line_costs_nothing(tmp_path):
    record(tmp_path / "in/a.mp3", 9)
    cha(
        tmp_path / "in/a.cha",
        "*INV:\ttell me . •0_1000",
        "*PAR:\tthe boy •1000_1500 is\n\ton the stool . •1500_2500",
        "%mor:\tdet|the\n\tn|boy .",
        "*PAR:\txxx jar . •2500_3000",
        "*PAR:\t&=coughs . •3000_3500",
        "*PAR:\tno times .",
        "*PAR:\t<open . •4000_5000",
        "*PAR:   water . •5000_6000",
        "*PAR:\ttoo late . •8000_12000",
    )
    write(tmp_path / "in/b.cha", "not CHAT")
    rows, report = imported("chat", tmp_path / "in", tmp_path / "m.csv")
    found = [(row.text, row.start, row.end) for row in rows]
    assert found == [("the boy is on the stool", 1.0, 2.5), ("water", 5.0, 6.0)]
    reasons = ["unintelligible", "no words", "no times", "malformed", "bad times"]
    assert report["reasons"] == dict.fromkeys([*reasons, "unreadable transcript"], 1)
    assert report["left_out"][1]["where"].endswith("a.cha, line 12")


def turns(tmp_path, *lines, **header):
    record(tmp_path / "a.wav", 20, rate=8000)
    source = cha(tmp_path / "a.cha", *lines, "*PAR:\tend . •19000_20000", **header)
    rows, report = imported("chat", source, tmp_path / "m.csv")
    return rows[:-1], report


def test_a_row_holds_one_voice(tmp_path):
    rows, report = turns(
        tmp_path,
        "*PAR:\tpour the &*INV:what_next tea . •0_3000",
        "*PAR:\tshut the •3000_4000\n\tdoor . •8000_9000",
        "*INV:\ttake your time . •5000_7000",
        "*PAR:\ttalked over . •9000_11000",
        "*INV:\twww . •10000_11050",
        "*PAR:\tbarely touched . •11000_12000",
        "*INV:\t&=nods . •11000_12000",
        "*PAR:\tshort •12000_12500 gap •13000_13500 parted . •14000_14500",
        "*INV:\tmhm . •13600_13900",
        "*PAR:\t<at once> [>] . •15000_16000",
        "*INV:\tyes [<] .",
        "*PAR:\tone mark . •16000_17000",
        "*PAR:\tfor two . •16000_17000",
        "*PAR:\t⌈2 alone ⌉2 . •17000_18000",
    )
    assert [(row.text, row.segments or (row.start, row.end)) for row in rows] == [
        ("shut the door", ((3, 4), (8, 9))),
        ("barely touched", (11, 12)),
        ("short gap parted", ((12, 13.5), (14, 14.5))),
        ("alone", (17, 18)),
    ]
    assert report["reasons"] == {"interrupted turn": 1, "overlapping turn": 4}
    assert "listen for a second voice" in report["notes"][0]


def test_a_rows_times_cover_its_words(tmp_path):
    rows, report = turns(
        tmp_path,
        "*PAR:\tpour the tea •0_1000\n\tand shut the door .",
        "*PAR:\t<pour •1000_2000 the> [/] .",
        "*PAR:\tonly codes follow •2000_3000 &=laughs (.) . [+ gram]",
        "*PAR:\tback •5000_6000 wards . •3000_4000",
        "*PAR:\thalf a mark . \x156000_7000",
        "*PAR:\t&+sp spoon as shown . \u20227000_8000\u2022",
    )
    found = [(row.text, row.start, row.end) for row in rows]
    assert found == [("only codes follow", 2, 3), ("sp- spoon as shown", 7, 8)]
    assert report["reasons"] == {"partly timed": 2, "bad times": 1, "malformed": 1}


def test_each_row_gets_its_language(tmp_path):
    lines = ["*PAR:\tja . •0_900", "*PAR:\t[- eng] yes . •1000_1900", "@New Language:\tfra"]
    rows, _ = turns(tmp_path, *lines, "*PAR:\toui . •2000_2900", languages="deu, eng", group="MCI")
    assert [row.language for row in rows] == ["deu", "eng", "fra"]
    assert imported("chat", tmp_path, tmp_path / "s.csv", *SCREENING)[0][0].language == "deu"


def test_screening_keeps_the_participants_pauses_and_nobody_elses_speech(tmp_path):
    record(tmp_path / "a.wav", 10)
    cha(
        tmp_path / "a.cha",
        "*INV:\ttell me . •0_1000",
        "*PAR:\tthe boy . •1000_2000",
        "*PAR:\txxx . •3000_4200",
        "*INV:\tmhm . •4000_4500",
        "*PAR:\tthe jar . •5000_6000",
        "*INV:\tuntimed .",
        "*PAR:\twater &*INV:yes runs . •7000_8000",
        "*PAR:\tdone . •9000_10400",
        group="ProbableAD",
    )
    (row,), report = imported("chat", tmp_path, tmp_path / "m.csv", *SCREENING)
    assert (row.label, row.segments) == ("ad", ((1, 4), (5, 6), (9, 10)))
    assert report["reasons"] == {"interrupted turn": 1}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(1, 6)), max_size=8))
def test_own_speech_is_all_of_the_participants_that_nobody_talks_over(timed):
    turns = [
        Turn(n, "PAR" if own else "INV", "", (start, start + length), ())
        for n, (own, start, length) in enumerate(timed)
    ]
    spans = chat.own_speech(turns, {t.line for t in turns if t.speaker == "PAR"}, "PAR")
    kept = [second for span in spans for second in range(*span)]
    own, others = (
        {second for t in turns if t.speaker == code for second in range(*t.span)}
        for code in ("PAR", "INV")
    )
    assert kept == sorted(set(kept))
    assert own - others <= set(kept)
    assert not others & set(kept)


@pytest.fixture
def adress(tmp_path):
    root = tmp_path / "ADReSS"
    for part, group, name in [
        ("train", "cc", "S001"),
        ("train", "cd", "S079"),
        ("test", "", "S160"),
    ]:
        audio = root / part / "Full_wave_enhanced_audio" / group / f"{name}.wav"
        visit(root / part / "transcription" / group / f"{name}.cha", audio)
    record(root / "train/Normalised_audio-chunks/cc/S001-1-0-0-1.wav")
    write(root / "train/cc_meta_data.txt", "ID   ; age; gender ; mmse\nS001 ;  74;  male  ; NA\n")
    write(root / "train/cd_meta_data.txt", "ID   ; age; gender ; mmse\nS079 ;  50; female ; 11\n")
    write(tmp_path / "labels.txt", "ID   ; age; gender;Label ;mmse\nS160 ; 63; 1;0;28\n")
    return root


def test_adress(adress, tmp_path):
    rows, report = imported("chat", adress, tmp_path / "a.csv", *SCREENING)
    assert [(row.speaker, row.split) for row in rows] == [("S001", ""), ("S079", "")]
    assert report["reasons"] == {"no diagnosis": 1}
    rows, _ = imported("chat", adress, tmp_path / "b.csv", "--labels", tmp_path / "labels.txt")
    assert [(r.split, *map(r.others.get, ("label", "age", "sex", "mmse"))) for r in rows] == [
        ("test", "control", "63", "", "28"),
        ("train", "control", "74", "M", ""),
        ("train", "ad", "50", "F", "11"),
    ]


@pytest.fixture
def pitt(tmp_path):
    root = tmp_path / "Pitt"
    for folder, name, group in [
        ("Control/cookie", "002-0", "Control"),
        ("Dementia/cookie", "001-2", "MCI"),
        ("Dementia/cookie", "001-10", "MCI"),
        ("Dementia/cookie", "001-11", "PossibleAD"),
        ("Dementia/cookie", "003-0", "Vascular"),
        ("Dementia/cookie", "004-0", ""),
    ]:
        audio = root / "media" / folder / f"{name}.mp3"
        visit(root / folder / f"{name}.cha", audio, group=group, age="66;", sex="female")
    cha(root / "Dementia/fluency/001-2.cha", "*PAR:\tcat dog . •0_900", group="MCI")
    return root


def test_pitt(pitt, tmp_path):
    rows, report = imported("chat", pitt, tmp_path / "m.csv", *SCREENING)
    assert [(row.speaker, row.label, row.audio.stem) for row in rows] == [
        ("002", "control", "002-0"),
        ("001", "mci", "001-10"),
        ("001", "ad", "001-11"),
        ("001", "mci", "001-2"),
        ("003", "vascular", "003-0"),
    ]
    assert {(row.others["age"], row.others["sex"]) for row in rows} == {("66", "F")}
    assert report["reasons"] == {"no diagnosis": 1, "no recording": 1}  # not the cookie's audio


def test_the_screening_papers_three_sites_make_one_manifest(adress, pitt, tmp_path):
    record(tmp_path / "Delaware/MCI/001-1.mp3", 6)
    tasks = ["@G:\tCookie", "*PAR:\tjar . •0_2000", "@G:\tCinderella", "*PAR:\tshoe . •3000_5000"]
    cha(tmp_path / "Delaware/MCI/001-1.cha", *tasks)
    for name, group in [("F01", "Alzheimer's"), ("F02", "Pick's"), ("F03", "Control")]:
        visit(tmp_path / "Lu" / f"{name}.cha", group=group)
    out, usual = tmp_path / "study/m.csv", (*SCREENING, "--gem", "cookie", "--append")
    labels = ("--labels", tmp_path / "labels.txt", "--split", "none")
    imported("chat", adress, out, *usual, "--site", "Pitt-ADReSS", *labels)
    imported("chat", pitt, out, *usual, "--site", "Pitt-ADReSS", "--only", "mci", "--last-visit")
    delaware = ("chat", tmp_path / "Delaware", "--out", out, *usual)
    assert "would have a site" in refusal("import", *delaware)
    assert "--prefix Delaware-" in refusal("import", *delaware, "--site", "Delaware")
    imported("chat", tmp_path / "Delaware", out, *usual, "--site", "Delaware", "--prefix", "d")
    rows, _ = imported("chat", tmp_path / "Lu", out, *usual, "--site", "Lu", "--only", "control,ad")
    assert [(row.site, row.speaker, row.audio.stem, row.label, row.end) for row in rows] == [
        ("Pitt-ADReSS", "S160", "S160", "control", 1.5),
        ("Pitt-ADReSS", "S001", "S001", "control", 1.5),
        ("Pitt-ADReSS", "S079", "S079", "ad", 1.5),
        ("Pitt-ADReSS", "001", "001-10", "mci", 1.5),
        ("Delaware", "d001", "001-1", "mci", 2.0),
        ("Lu", "F01", "F01", "ad", 1.5),
        ("Lu", "F03", "F03", "control", 1.5),
    ]
    assert all(row.audio.is_file() for row in rows)


def test_visits_under_other_names_are_one_person_once_the_rule_is_given(tmp_path):
    source, out = tmp_path / "in", tmp_path / "m.csv"
    for name in ("P01_visit1", "P01_visit2", "P02_visit1"):
        visit(source / f"{name}.cha")
    assert "--speaker prefix" in refusal("import", "chat", source, "--out", out, "--last-visit")
    assert "counts as one speaker" in imported("chat", source, out)[1]["notes"][0]
    rows, report = imported("chat", source, out, "--overwrite", "--speaker=prefix", "--last-visit")
    kept = [(row.speaker, row.audio.stem) for row in rows]
    assert (kept, report["notes"]) == ([("P01", "P01_visit2"), ("P02", "P02_visit1")], [])


def test_labels_that_match_no_transcript_or_come_twice_are_not_passed_over(pitt, tmp_path):
    labels, out = tmp_path / "labels.csv", tmp_path / "m.csv"
    command = ("import", "chat", pitt, "--out", out, "--labels", labels)
    write(labels, "ID,Label\n2,ad\n")
    assert "leading zeros" in refusal(*command)
    write(labels, "ID,Label,dx\n002,ad,mci\n")
    assert "'Label' and 'dx'" in refusal(*command)
    write(labels, "ID,Label\n002,ad\n3,mci\n")
    rows, report = imported("chat", pitt, out, "--labels", labels)
    assert rows[0].label == "ad"
    assert report["notes"][0].endswith("were not used: 3.")


def test_one_tasks_transcript_never_gets_another_tasks_recording(pitt, tmp_path):
    options = ("--audio", pitt / "media", "--out", tmp_path / "m.csv")
    assert "could be kept" in refusal("import", "chat", pitt / "Dementia/fluency", *options)


def test_a_stray_transcript_does_not_cost_the_corpus_its_split(adress, tmp_path):
    visit(adress / "example.cha")
    rows, report = imported("chat", adress, tmp_path / "a.csv")
    assert [row.split for row in rows] == ["test", "train", "train"]
    assert report["reasons"] == {"no split": 1}
    assert len(imported("chat", adress, tmp_path / "b.csv", "--split", "none")[0]) == 4


@pytest.mark.parametrize(("gem", "said"), [("cat", ["a"]), ("story", ["c"]), ("recall", ["d"])])
def test_a_gem_is_a_whole_name_or_else_a_whole_word(tmp_path, gem, said):
    record(tmp_path / "a.wav", 5)
    tasks = enumerate(zip(["Cat_Rescue", "Vacation", "Story", "Story_Recall"], "abcd", strict=True))
    lines = [f"@G:\t{name}\n*PAR:\t{word} . •{n}000_{n}900" for n, (name, word) in tasks]
    rows, _ = imported("chat", cha(tmp_path / "a.cha", *lines), tmp_path / "m.csv", "--gem", gem)
    assert [row.text for row in rows] == said


def test_screening_counts_the_untimed_turns_that_it_loses(tmp_path):
    record(tmp_path / "a.wav", 5)
    turns = ["*PAR:\ta . •0_900", "*PAR:\tenclosed .", "*PAR:\tb . •2000_3000", "*PAR:\tlost ."]
    cha(tmp_path / "a.cha", *turns, group="MCI")
    (row,), report = imported("chat", tmp_path, tmp_path / "m.csv", *SCREENING)
    assert (row.start, row.end, report["reasons"]) == (0, 3, {"untimed turn": 1})
