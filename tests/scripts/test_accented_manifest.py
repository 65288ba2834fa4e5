import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import read_manifest
from scripts.accented_manifest import build, main
from tests.builders import rows_of
from tests.corpus.sounds import record, write

# The speakers of the corpus's training part who are in neither manifest, by an age of their group.
UNUSED = {
    6: "0026 0048 0075 0104 1197 1203 1419 2179 3002 3088",
    20: "0482 0594 0739 0960 1027 1029 1033 1309 1336 1407 2022 2036 2059 2061 2089 2168 2170 2236 "
    "2251 2282 2380 2430 2981 4005 8002 9606 9609 9613 9614 9615 9619 9628 9630 9634 9643 9645 "
    "9646",
}


def invented(speaker, age):
    return [(speaker, f"0{speaker}{n:04}", f"SAY {n}", age, "f") for n in range(20)]


def lay_out(folder, utterances):
    """As the corpus ships: a Kaldi directory whose paths are relative to its parent."""
    sound = record(folder / "sound.wav", 0.1)
    files = {name: {} for name in ("wav.scp", "text", "utt2spk", "spk2age", "spk2gender")}
    for speaker, name, text, age, sex in utterances:
        path = f"WAVE/SPEAKER{speaker}/{name}.WAV"
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        os.link(sound, folder / path)
        files["wav.scp"][name], files["text"][name], files["utt2spk"][name] = path, text, speaker
        files["spk2age"][speaker], files["spk2gender"][speaker] = age, sex
    for name, lines in files.items():
        write(folder / "train" / name, "".join(f"{key}\t{v}\n" for key, v in lines.items()))
    return folder


def test_it_writes_the_documented_design_and_replaces_nothing(tmp_path, monkeypatch, capsys):
    ages = [9] * 36 + [10] * 13 + [19] * 13 + [20] * 63
    download = lay_out(tmp_path, [u for n, a in enumerate(ages) for u in invented(f"{n:04}", a)])
    monkeypatch.setattr(sys, "argv", ["script", str(download), "--out", str(tmp_path / "out")])
    main()
    assert "1,560 rows" in capsys.readouterr().out
    full, small = (read_manifest(tmp_path / "out" / name) for name in ("manifest.csv", "small.csv"))
    for rows, each, server, sizes in ((full, 20, 12, (10, 4, 8)), (small, 10, 6, (3, 1, 2))):
        places = Counter((row.speaker, row.site, row.split) for row in rows)
        assert set(places.values()) == {each}
        assert Counter(place[1:] for place in places) == {("server", "train"): server} | {
            (site, split): size
            for site in ("children", "youth", "adults")
            for split, size in zip(("train", "dev", "test"), sizes, strict=True)
        }
    assert {(r.audio, r.site, r.split) for r in small} < {(r.audio, r.site, r.split) for r in full}
    assert {row.others["age"] for row in full if row.site == "youth"} == {"10", "19"}
    assert all(row.audio.is_file() for row in full)
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "manifest.csv already exists" in capsys.readouterr().err


def test_another_or_an_incomplete_corpus_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no folder named train"):
        build(tmp_path, tmp_path / "out")
    with pytest.raises(InputError, match="speaker 0001 an age and 20 utterances"):
        build(lay_out(tmp_path / "short", invented("0001", 6)[1:]), tmp_path / "out")
    with pytest.raises(InputError, match=r"1 speakers aged 0 to 9, .* with 36"):
        build(lay_out(tmp_path, invented("0001", 6)), tmp_path / "out")
    next(tmp_path.glob("WAVE/*/*")).unlink()
    with pytest.raises(InputError, match=r"wav\.scp, line \d+: .* Unpack the whole"):
        build(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_gives_the_rows_of_the_measured_manifests(real_data, tmp_path):
    def rows(path):
        return [row | {"audio": Path(row["audio"]).stem} for row in rows_of(path)]

    used = [
        (row["speaker"][3:], row["audio"], row["text"], row["age"], row["sex"].lower())
        for row in rows(real_data / "accented/manifest.csv")
    ]
    unused = [u for age, ids in UNUSED.items() for one in ids.split() for u in invented(one, age)]
    for path in build(lay_out(tmp_path, unused + used), tmp_path / "out"):
        assert rows(path) == rows(real_data / "accented" / path.name)
