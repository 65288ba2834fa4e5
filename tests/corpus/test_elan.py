import re

import pytest
from pympi.Elan import Eaf

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.importers import elan, elan_file
from tests.corpus.sounds import imported, record, write


def document(**tiers):
    """Each tier is its participant, and then its annotations in milliseconds."""
    eaf = Eaf()
    eaf.add_linguistic_type("same", "Symbolic_Association", False)
    for name, (participant, *annotations) in tiers.items():
        eaf.add_tier(name, part=participant or None)
        for annotation in annotations:
            eaf.add_annotation(name, *annotation)
    return eaf


def saved(eaf, path):
    path.parent.mkdir(exist_ok=True)
    eaf.to_file(path)
    return path


def said(rows):
    return [(row.speaker, row.text, row.start, row.end) for row in rows]


def test_each_participants_speech_becomes_rows(tmp_path):
    record(tmp_path / "a.wav", 5)
    eaf = document(
        A=("ann", (0, 1000, "pour (laughs) the tea"), (1000, 2000, "xxx"), (2000, 2500, "")),
        B=("bob", (3000, 4000, "sit <&> down"), (4000, 9000, "late")),
        gesture=("ann", (0, 500, "points")),
        events=("", (0, 500, "door")),
    )
    eaf.tiers["A"][2]["LANG_REF"] = "eng"
    eaf.add_tier("German", "same", "A", part="ann")
    eaf.add_ref_annotation("German", "A", 500, "gieß den Tee ein")
    source, out = saved(eaf, tmp_path / "a.eaf"), tmp_path / "m.csv"
    rows, report = imported("elan", source, out)
    assert said(rows) == [("ann", "pour the tea", 0, 1), ("bob", "sit down", 3, 4)]
    assert [row.language for row in rows] == ["eng", ""]
    assert report["reasons"] == {"unintelligible": 1, "bad times": 1}
    rows, _ = imported("elan", source, out, "--overwrite", "--participant=Bob", "--speaker=file")
    assert said(rows) == [("a", "sit down", 3, 4)]
    rows, _ = imported("elan", source, out, "--overwrite", "--tier=german", "--speaker=tier")
    assert said(rows) == [("German", "gieß den Tee ein", 0, 1)]


def test_tiers_that_could_be_anybodys_must_be_chosen(tmp_path):
    record(tmp_path / "a.wav", 5)
    source = saved(document(A=("", (0, 2000, "a")), B=("", (1000, 3000, "b"))), tmp_path / "a.eaf")
    assert "--tier" in elan.gather(source, None, [], "", "").left_out[0].detail
    rows, report = imported("elan", source, tmp_path / "m.csv", "--tier", "A,B")
    assert said(rows) == [("A", "a", 0, 2), ("B", "b", 1, 3)]
    assert "2 rows overlap other speech, the first at 0.00 s" in report["notes"][0]
    assert "The speakers are the tiers' names" in report["notes"][1]


@pytest.mark.parametrize("rule", ["file", "prefix", "folder"])
def test_an_interviewer_never_gets_the_patients_id(tmp_path, rule):
    record(tmp_path / "a.wav", 5)
    eaf = document(A=("Patient", (0, 1000, "yes")), B=("Nurse", (2000, 3000, "sit down")))
    found = elan.gather(saved(eaf, tmp_path / "a.eaf"), None, [], "", rule)
    assert (found.kept, [left.reason for left in found.left_out]) == ([], ["several participants"])


def test_a_dependent_tier_takes_its_parents_times_and_its_own_order(tmp_path):
    record(tmp_path / "a.wav", 5)
    eaf = document(**{"ref@ann": ("ann", (1000, 2000, "story.001"))})
    (parent,) = eaf.tiers["ref@ann"][0]
    eaf.add_tier("tx@ann", "same", "ref@ann", part="ann")
    for key, value, before in [("a93", "tea", "a92"), ("a91", "pour", None), ("a92", "the", "a91")]:
        eaf.tiers["tx@ann"][1][key] = (parent, value, before, None)
    rows, _ = imported("elan", saved(eaf, tmp_path / "a.eaf"), tmp_path / "m.csv")
    assert said(rows) == [("ann", "pour the tea", 1, 2)]


def test_annotations_that_meet_at_a_slot_without_a_time_are_one_row(tmp_path):
    record(tmp_path / "a.wav", 5)
    eaf = document(A=("ann",))
    eaf.timeslots |= {"ts1": 1000, "ts2": None, "ts3": 2000, "ts4": None, "ts5": None}
    for n, start, value in [(2, 2, "down"), (1, 1, "sit"), (3, 4, "adrift")]:
        eaf.tiers["A"][0][f"a{n}"] = (f"ts{start}", f"ts{start + 1}", value, None)
    rows, report = imported("elan", saved(eaf, tmp_path / "a.eaf"), tmp_path / "m.csv")
    assert (said(rows), report["reasons"]) == ([("ann", "sit down", 1, 2)], {"no times": 1})


@pytest.mark.parametrize(
    ("there", "relative"),
    [("media/my take.wav", "../media/my%20take.wav"), ("in/moved/my take.flac", None)],
)
def test_the_linked_recording_is_taken_with_its_offset(tmp_path, there, relative):
    file, eaf = record(tmp_path / there, 5), document(A=("ann", (0, 1000, "yes")))
    record(tmp_path / "in/a.wav", 5)
    write(tmp_path / "in/camera.mp4", "")
    eaf.add_linked_file("file:///C:/camera.mp4", "./camera.mp4", time_origin="700")
    eaf.add_linked_file("file:///C:/my%20take.wav", relative, time_origin="2500")
    (row,), _ = imported("elan", saved(eaf, tmp_path / "in/a.eaf").parent, tmp_path / "m.csv")
    assert (row.audio.resolve(), row.start, row.end) == (file, 2.5, 3.5)


def test_a_microphone_for_each_person_is_not_chosen_by_chance(tmp_path):
    eaf = document(A=("ann", (0, 1000, "yes")))
    for name, origin in (("left.wav", "0"), ("right.wav", "1000")):
        eaf.add_linked_file(record(tmp_path / name, 3).as_uri(), f"./{name}", time_origin=origin)
    source = saved(eaf, tmp_path / "a.eaf")
    assert elan.gather(source, None, [], "", "").left_out[0].reason == "several recordings"
    assert elan.gather(source, tmp_path / "right.wav", [], "", "").kept[0].cells["start"] == "1.000"
    other = record(tmp_path / "other.wav", 3)
    assert elan.gather(source, other, [], "", "").left_out[0].reason == "bad times"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</ANNOTATION_DOCUMENT>", "", "no element found: line"),
        ('TIME_SLOT_REF1="ts', 'TIME_SLOT_REF1="gone', "lacks gone"),
        ('TIME_VALUE="1000"', 'TIME_VALUE="soon"', "not a readable"),
        ("<HEADER", '<HEADER TIME_UNITS="PAL-frames"', "not in milliseconds"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, message):
    path = saved(document(A=("ann", (0, 1000, "yes"))), tmp_path / "a.eaf")
    write(path, path.read_text(encoding="utf-8").replace(old, new))
    with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{message}"):
        elan_file.read(path)


@pytest.mark.parametrize(
    ("language", "label", "text"),
    [
        ("tur", "sil", "a sil b"),
        ("por", "pau", "a pau b"),
        ("por", "sp", "a b"),
        ("eng", "sil", "a b"),
    ],
)
def test_a_word_is_not_taken_for_a_pause_where_the_language_is_known(
    tmp_path, language, label, text
):
    record(tmp_path / "a.wav", 2)
    eaf = document(words=("ann", (0, 500, "a"), (500, 700, label), (700, 1000, "b")))
    eaf.tiers["words"][2]["LANG_REF"] = language
    found = elan.gather(saved(eaf, tmp_path / "a.eaf"), None, [], "", "")
    assert [entry.cells["text"] for entry in found.kept] == [text]
