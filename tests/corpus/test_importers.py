import csv
import shutil
from collections import Counter, defaultdict

import pytest

from fcpfl_app.corpus.importers import textgrid, textgrid_file, tiers
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.splits import SplitSpec, assign
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import convert, imported, needs_ffmpeg, record, refusal, write

# What each oddity in the list of TORGO's files looks like, and why it is left out.
ODDITIES = {
    "no prompt": (None, "no prompt"),
    "untranscribed image description": ("input/images/kitchen.jpg", "picture description"),
    "bad utterances ('xxx')": ("xxx", "marked xxx"),
    "includes comments": ("[relax your mouth in its normal position]", "instruction"),
}


def test_torgo_prompts(tmp_path):
    prompts = ["tear [as in tear up that paper] ", "\x00yes\x1b\r\n", " ", "[say Ah]", "XXX", "up"]
    session = tmp_path / "in/M/M01/Session2_3"
    for n, prompt in enumerate(prompts):
        write(session / f"prompts/{n}.txt", prompt)
        record(session / f"wav_headMic/{n}.wav", 0 if prompt == "up" else 1)
    record(session / "wav_arrayMic/0.wav")
    write(session / "wav_arrayMic/._0.wav", "left by macOS")
    write(tmp_path / "in/FC01/Session1/prompts/0.txt", "no")
    record(tmp_path / "in/FC01/Session1/wav_arrayMic/0.wav")
    rows, report = imported("torgo", tmp_path / "in", tmp_path / "a.csv")
    assert [(row.speaker, row.text, row.take, row.others["severity"]) for row in rows] == [
        ("FC01", "no", "Session1/0", "control"),
        *[("M01", "tear", "Session2_3/0", "severe")] * 2,
        ("M01", "yes", "Session2_3/1", "severe"),
    ]
    reasons = ["blank prompt", "instruction", "marked xxx", "empty or corrupt audio"]
    assert report["reasons"] == dict.fromkeys(reasons, 1)
    assert "--only dysarthric" in report["notes"][0]
    options = ("--only", "Dysarthric", "--microphone", "head")
    done = fcpfl("import", "torgo", tmp_path / "in", "--out", tmp_path / "b.csv", *options)
    assert "Kept 2 rows: 1 speaker," in done.stdout
    assert all(f"1  {reason}, such as" in done.stdout for reason in [*reasons, "another label"])


def test_a_tree_with_torgos_names_and_oddities(real_data, tmp_path):
    with (real_data / "torgo-layout/wav_paths.csv").open(newline="") as file:
        every = {row["path"]: row["oddity"].split(";") for row in csv.DictReader(file)}
    # For speed: each file with an oddity, and a tenth of the rest.
    listed = {name: odd for name, odd in every.items() if any(odd) or name.endswith("7.wav")}
    good, empty = record(tmp_path / "good.wav", 0.1), record(tmp_path / "empty.wav", 0)
    plain, broken = write(tmp_path / "plain.txt", "word"), write(tmp_path / "broken.wav", "")
    kinds = defaultdict(set)  # two microphones share one prompt
    for name, oddities in listed.items():
        file = tmp_path / "in" / name
        kinds[file.parents[1] / f"prompts/{file.stem}.txt"] |= set(oddities) & set(ODDITIES)
    for prompt, found in kinds.items():
        prompt.parent.mkdir(parents=True, exist_ok=True)
        if not found:
            prompt.hardlink_to(plain)
        elif text := ODDITIES[min(found)][0]:
            prompt.write_text(text)
    expected = {}
    for name, oddities in listed.items():
        file = tmp_path / "in" / name
        file.parent.mkdir(exist_ok=True)
        sound = empty if "too short (0 frames)" in oddities else good
        file.hardlink_to(broken if "unreadable" in oddities else sound)
        if found := kinds[file.parents[1] / f"prompts/{file.stem}.txt"]:
            expected[str(file)] = ODDITIES[min(found)][1]
        elif not file.samefile(good):
            expected[str(file)] = "empty or corrupt audio"
    rows, report = imported("torgo", tmp_path / "in", tmp_path / "m.csv")
    assert {left["where"]: left["reason"] for left in report["left_out"]} == expected
    assert len(set(expected.values())) == 5
    assert (len(rows), report["speakers"]) == (len(listed) - len(expected), 15)
    protocol = SplitSpec(seed=0, split_by="utterance", simulated_sites=3, server_share=0.5)
    places = defaultdict(list)
    for row in assign(rows, protocol):
        places[row.audio.parts[-4:-2], row.audio.name].append((row.site, row.split))
    assert Counter(map(len, places.values()))[2] > 700
    assert all(len(set(pair)) == 1 for pair in places.values())


def test_uaspeech(tmp_path):
    root = tmp_path / "UASpeech"
    entries = {"M16_B1_UW1_M2": "NATURE", "M16_B2_UW1_M2": "0 10 MOUTH", "M16_B3_D1_M2": "ONE"}
    body = "".join(f'"*/{name}.lab"\n{word}\n.\n' for name, word in entries.items())
    write(root / "mlf/M16/M16_word.mlf", f"#!MLF!#\n{body}")
    for name in [
        "M16_B1_UW1_M2",
        "M16_B1_UW1_M8",
        "M16_B2_UW1_M2",
        "CF02_B3_D1_M5",
        "M16_B3_UW1_M2",
    ]:
        record(root / "audio/original" / name.split("_")[0] / f"{name}.wav")
    write(root / "audio/original/M16/M16_B3_D1_M2.wav", "broken")
    rows, report = imported("uaspeech", root, tmp_path / "m.csv")
    assert [(row.speaker, row.text, row.split, row.take, row.label) for row in rows] == [
        ("CF02", "ONE", "train", "B3_D1", "control"),
        *[("M16", "NATURE", "train", "B1_UW1", "dysarthric")] * 2,
        ("M16", "MOUTH", "test", "B2_UW1", "dysarthric"),
    ]
    assert report["reasons"] == {"empty or corrupt audio": 1, "no text": 1}
    assert "split-by=utterance" in report["notes"][-1]
    shutil.copytree(root / "audio/original", root / "audio/normalized")
    assert "--audio" in refusal("import", "uaspeech", root, "--out", tmp_path / "b.csv")
    rows, _ = imported("uaspeech", root, tmp_path / "b.csv", "--audio", root / "audio/normalized")
    assert [row.audio.parts[-3] for row in rows] == ["normalized"] * 4


@pytest.fixture
def kaldi(tmp_path):
    record(tmp_path / "wav/one two.wav", 3)
    folder = tmp_path / "data/train"
    write(folder / "wav.scp", f"r1 wav/one two.wav\nr2 touch {tmp_path}/ran |\nr3 wav/gone.wav\n")
    spans = ["r1 0 1", "r1 1.5 -1", "r2 0 1", "r3 0 -1", "r1 2 9", "r1 0 2", "r1 1 2", "r9 0 1"]
    write(folder / "segments", "".join(f"u{n} {span}\n" for n, span in enumerate(spans)))
    texts = ["[noise] hello", "=1+1", "a", "a", "a", "a <unk>", "", "a"]
    write(folder / "text", "".join(f"u{n}\t{text}\r\n" for n, text in enumerate(texts)))
    write(folder / "utt2spk", "".join(f"u{n} 007\n" for n in range(len(spans))))
    return folder


@pytest.mark.parametrize("name", ["m.csv", "m.tsv", "m.jsonl", "m.xlsx"])
def test_kaldi_segments_in_each_format_and_a_pipe_is_never_run(kaldi, tmp_path, name):
    rows, report = imported("kaldi", kaldi, tmp_path / "lists" / name)
    assert [(row.speaker, row.text, row.start, row.end) for row in rows] == [
        ("007", "hello", 0, 1),
        ("007", "=1+1", 1.5, 3),
    ]
    assert rows[0].audio == tmp_path / "lists/../wav/one two.wav"
    reasons = ["command or archive", "bad times", "unintelligible", "no text"]
    assert report["reasons"] == dict.fromkeys(reasons, 1) | {"no recording": 2}
    assert not list(tmp_path.glob("ran*"))


def test_a_manifest_is_never_replaced_silently_and_holds_no_formula(kaldi, tmp_path):
    out = write(tmp_path / "m.csv", "mine")
    assert "exists" in refusal("import", "kaldi", kaldi, "--out", out)
    assert out.read_text() == "mine"
    imported("kaldi", kaldi, out, "--overwrite")
    assert ",'=1+1," in (before := out.read_text())
    assert "already has" in refusal("import", "kaldi", kaldi, "--out", out, "--append")
    write(kaldi / "text", "")
    assert "was not written" in refusal("import", "kaldi", kaldi, "--out", out, "--overwrite")
    assert out.read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kadli"], "Did you mean 'kaldi'?"),
        (["kaldi", "--tier", "words"], "--tier does not apply to kaldi"),
        (["kaldi", "--task", "screening"], "kaldi has no diagnoses"),
        (["kaldi", "--audio", "absent"], "absent does not exist"),
        (["torgo"], "holds no TORGO recordings"),
        (["chat"], "holds no .cha files"),
        (["uaspeech"], "holds no .mlf files"),
        (["textgrid"], "holds no .TextGrid files"),
    ],
)
def test_a_mistake_gets_one_message(kaldi, tmp_path, arguments, message):
    kind, *options = arguments
    assert message in refusal("import", kind, kaldi, "--out", tmp_path / "m.csv", *options)


def test_the_kaldi_sample_gives_the_small_manifest(real_data, tmp_path):
    def content(rows):
        return sorted(
            (r.audio.resolve(), r.speaker, r.text, r.others["age"], r.others["sex"]) for r in rows
        )

    folder = real_data / "accented"
    rows, report = imported("kaldi", folder / "kaldi", tmp_path / "m.csv", "--prefix", "spk")
    assert content(rows) == content(read_manifest(folder / "small.csv"))
    assert (report["kept"], report["left_out"]) == (240, [])


def grid(path, length=4, **tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, length, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, length, len(intervals)]
        lines += [cell for start, end, text in intervals for cell in (start, end, f'"{text}"')]
    return write(path, "\n".join(map(str, lines)) + "\n")


def test_textgrid_words_join_up_to_a_pause_and_tiers_can_be_people(tmp_path):
    source = tmp_path / "in"
    words = [(0, 1, "the"), (1, 1.2, "sp"), (1.2, 2, "boy"), (2, 3, ""), (3, 4, "fell")]
    grid(source / "p1_a.TextGrid", words=words, phones=[(0, 4, "DH")])
    grid(source / "talk.TextGrid", ann=[(0, 2, "hi [laugh]"), (2, 4, "xxx")], bob=[(1, 3, "yes")])
    write(source / "broken.TextGrid", "ooBinaryFile")
    for name in ("p1_a", "talk"):
        record(source / f"{name}.wav", 4)
    rows, report = imported("textgrid", source, tmp_path / "a.csv", "--speaker", "prefix")
    found = [(row.speaker, row.text, row.start, row.end) for row in rows]
    assert found == [("p1", "the boy", 0, 2), ("p1", "fell", 3, 4)]
    assert report["reasons"] == {"unreadable transcript": 1, "no tier": 1}
    options = ("--tier", "Ann,bob", "--speaker", "tier")
    rows, report = imported("textgrid", source / "talk.TextGrid", tmp_path / "b.csv", *options)
    assert [(row.speaker, row.text) for row in rows] == [("ann", "hi"), ("bob", "yes")]
    assert report["reasons"] == {"unintelligible": 1}


def test_every_textgrid_sample_gives_its_words(real_data, tmp_path):
    said = {}
    for path in (real_data / "textgrid").glob("*.TextGrid"):
        found = textgrid_file.read(path).tiers
        chosen = textgrid.choose(list(found), [])
        said[path.stem] = [u.text for name in chosen for u in tiers.utterances(name, found[name])]
    assert said == {
        "bobby_phones_elan": [],
        "bobby_words_with_newlines": ["BOBBY RIPPED THE LEDGER"],
        "bobby_words_with_newlines_longfile": ["BOBBY RIPPED THE LEDGER"],
        "mary": ["mary rolled the barrel"],
        "mary_longfile": ["mary rolled the barrel"],
    }
    (row,), report = imported("textgrid", real_data / "textgrid", tmp_path / "m.csv")
    assert (row.audio.name, row.start, row.end) == ("bobby_16bit_16khz.wav", 0.065, 1.117)
    assert report["reasons"] == {"no tier": 1, "given twice": 1, "no recording": 2}


def test_an_extracted_textgrid_with_no_last_newline_is_whole_and_in_time(tmp_path):
    record(tmp_path / "a.wav", 4)
    path = grid(tmp_path / "a.TextGrid", 5, text=[(1, 2, "one"), (3, 5, "two")])
    write(path, path.read_text().replace("\n0\n5\n", "\n1\n5\n").rstrip())
    rows, _ = imported("textgrid", path, tmp_path / "m.csv")
    assert [(row.text, row.start, row.end) for row in rows] == [("one", 0, 1), ("two", 2, 4)]


@pytest.mark.parametrize(
    ("name", "before", "added"),
    [
        (
            "m.csv",
            "\ufeffFile;Speaker ID;Sentence;start;end;z\r\nb.wav;007;hi;0,5;1,5;-3\r\n",
            "a.wav;a;one;1,250;2,000;\r\n",
        ),
        (
            "m.jsonl",
            '{"audio": "b.wav", "spk": 7, "text": "hi", "tags": [1]}\n',
            '{"audio": "a.wav", "spk": "a", "text": "one", "tags": "", "start": "1.250", '
            '"end": "2.000"}\n',
        ),
    ],
)
def test_appending_leaves_the_users_file_in_its_form_and_private(tmp_path, name, before, added):
    record(tmp_path / "a.wav", 4)
    out = write(tmp_path / name, before)
    out.chmod(0o600)
    source = grid(tmp_path / "a.TextGrid", text=[(1.25, 2, "one")])
    assert imported("textgrid", source, out, "--append")[0][1].start == 1.25
    assert (out.read_bytes().decode(), out.stat().st_mode & 0o777) == (before + added, 0o600)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["0.aiff", "0.WMA", "0.mov", "0.au", "0.unheard-of", "0"])
def test_a_recording_is_found_under_any_extension(tmp_path, name):
    write(tmp_path / "in/F01/Session1/prompts/0.txt", "no")
    folder = record(tmp_path / "in/F01/Session1/wav_headMic/source.wav").parent
    options = ["-f", "wav"] if name in ("0", "0.unheard-of") else []
    convert(folder / "source.wav", folder / name, *options)
    (folder / "source.wav").unlink()
    rows, report = imported("torgo", tmp_path / "in", tmp_path / "m.csv")
    assert ([row.audio.name for row in rows], report["left_out"]) == ([name], [])


def test_of_a_recordings_versions_the_lossless_one_is_taken(tmp_path):
    write(tmp_path / "in/F01/Session1/prompts/0.txt", "no")
    for name in ("0.mp3", "0.aiff", "0.ogg"):
        record(tmp_path / "in/F01/Session1/wav_headMic" / name)
    rows, _ = imported("torgo", tmp_path / "in", tmp_path / "m.csv")
    assert [row.audio.name for row in rows] == ["0.aiff"]
