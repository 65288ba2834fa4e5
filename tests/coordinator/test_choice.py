"""`backbone = "auto"`: the rule, on the real table of models, and whole runs on tiny stand-ins."""

import threading
import tomllib
import weakref
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baselines import METHODS
from fcpfl_app import train
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator import downloads, run_folder
from fcpfl_app.coordinator.recognition.choice import PROCESSES, choose
from fcpfl_app.protocol.backbones import HeldBackbone
from fcpfl_app.site.recognition import loaded
from fcpfl_app.speech import families, hub, memory
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.stock import PARAKEET, STOCK, WAV2VEC2
from tests.builders import rows_of, write_manifest
from tests.cli.in_process import fcpfl
from tests.grid import LocalGrid
from tests.launch import without_flower
from tests.speech.tiny_parakeet import tiny_parakeet

SMALL, BASE, TINY = (f"openai/whisper-{size}" for size in ("small", "base", "tiny"))
BEST_FIRST = {"en": [PARAKEET, WAV2VEC2, SMALL, BASE, TINY], "de": [SMALL, BASE, TINY]}


def held(name, **changes):
    model = STOCK[name]
    fields = {"digest": name, "model_type": model.model_type, "stored_bytes": model.weight_bytes}
    return HeldBackbone(**fields | {"fits_memory": True} | changes)


def chosen(sites=None, gb=16, there=STOCK, fetched=None, cards=(), **keys):
    def fetch(name):
        (fetched if fetched is not None else []).append(name)
        if name not in there:
            raise hub.NotDownloaded(name)
        return SimpleNamespace(digest=name)

    machine = memory.Machine(0.9 * gb * 1e9, cards, PROCESSES)
    return choose(
        resolve([{"manifest": "m.csv"}, keys], METHODS), METHODS, machine, fetch, sites or {}
    )


@pytest.mark.parametrize(
    ("case", "name", "reason"),
    [
        ({}, PARAKEET, "It is the best recogniser for English."),
        ({"language": "en_gb"}, PARAKEET, "for English."),
        ({"language": "deu"}, SMALL, "for the language 'de'."),
        ({"language": "de", "gb": 4}, BASE, f"{SMALL} needs about 4.4 GB of memory"),
        ({"gb": 8}, WAV2VEC2, f"{PARAKEET} needs about 8.0 GB of memory"),
        ({"gb": 8, "manifest": ""}, PARAKEET, "It is the best recogniser for English."),
        ({"cards": (4e9,)}, WAV2VEC2, "of GPU memory"),
        ({"tuning": "full"}, WAV2VEC2, "16.6 GB"),
        ({"sweep": "tuning=lora,full"}, WAV2VEC2, "16.6 GB"),
        ({"there": [WAV2VEC2]}, WAV2VEC2, f"{PARAKEET} could not be downloaded"),
    ],
)
def test_a_simulation_takes_the_best_that_this_machine_can_get_and_train(case, name, reason):
    found = chosen(**case)
    assert found.name == name
    assert reason in found.reason


@given(
    st.lists(st.sets(st.sampled_from(list(STOCK)), min_size=1), min_size=1, max_size=3),
    st.sampled_from(list(BEST_FIRST)),
)
def test_real_sites_get_the_best_in_common_and_nothing_else_is_fetched(holdings, language):
    sites = {f"site {n}": [held(name) for name in names] for n, names in enumerate(holdings)}
    able = [names for names in holdings if names & set(BEST_FIRST[language])] or holdings
    common, fetched = [n for n in BEST_FIRST[language] if all(n in names for names in able)], []
    if common:
        assert chosen(sites, fetched=fetched, language=language).name == common[0]
    else:
        with pytest.raises(InputError, match=r"not allowed at site \d.*fcpfl deploy download"):
            chosen(sites, fetched=fetched, language=language)
    assert fetched == common[:1]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"fits_memory": False}, "needs more memory than there is at west"),
        ({"digest": "fine-tuned"}, "differs from the copy at west"),
    ],
)
def test_a_copy_that_a_site_cannot_use_is_passed_over(change, reason):
    both = [held(PARAKEET), held(WAV2VEC2)]
    found = chosen({"north": both, "west": [held(PARAKEET, **change), held(WAV2VEC2)]})
    assert found.name == WAV2VEC2
    assert reason in found.reason


def test_whisper_is_not_fetched_for_a_run_with_a_vocabulary():
    with pytest.raises(InputError, match=r"takes no language-model or vocabulary.*leave those"):
        chosen(language="de", vocabulary="words.txt", there=[])


def test_whisper_is_not_fetched_for_a_comparison_that_it_cannot_serve():
    fetched = []
    with pytest.raises(InputError, match=r"cpfl-chardiv needs\), so name the methods without it"):
        chosen(language="de", methods="fcpfl,cpfl-chardiv", fetched=fetched)
    assert fetched == []
    assert chosen(language="de", methods="fcpfl,fedavg").name == SMALL


@pytest.fixture(scope="module")
def parakeet(tmp_path_factory):
    return tiny_parakeet(tmp_path_factory.mktemp("parakeet"), learnt=False)


@pytest.fixture
def stock(tiny, parakeet, monkeypatch):
    """A hub whose stock models are tiny. At first only wav2vec2 is in the cache."""
    folders = {PARAKEET: parakeet, WAV2VEC2: tiny}
    state = SimpleNamespace(cached={WAV2VEC2}, online=True)

    def fetch(name, file, commit, download):
        if not (download and state.online and name in folders):
            raise ConnectionError
        state.cached.add(name)
        return folders[name] / file

    for name, folder in folders.items():
        size = memory.stored_bytes(families.find(str(folder)))
        monkeypatch.setitem(STOCK, name, STOCK[name]._replace(weight_bytes=size))
    monkeypatch.setattr(hub, "_cached", lambda n: folders[n] if n in state.cached else None)
    monkeypatch.setattr(hub, "_fetch", fetch)
    return state


def stored_keys(folder):
    return tomllib.loads((folder / "config.toml").read_text())


def test_a_run_says_what_it_took_and_keeps_it_when_a_better_one_appears(
    stock, corpus, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr("fcpfl_app.launch.launcher.simulation", without_flower.simulation)
    keys, events = quick | {"backbone": "auto", "method": "pretrained"}, []
    stock.online = False
    first = train(corpus, out=tmp_path, config=keys, progress=events.append).results
    said = [str(event) for event in events]
    assert first.backbone.name == stored_keys(tmp_path)["backbone"] == WAV2VEC2
    assert f"{PARAKEET} could not be downloaded" in first.backbone.reason
    assert f"The backbone is {WAV2VEC2}. {first.backbone.reason}" in said
    assert sum(line.startswith("As a rough guess, the run will take") for line in said) == 1
    stock.online = True
    assert train(corpus, out=tmp_path, config=keys, resume=True).results.backbone == first.backbone
    assert stock.cached == {WAV2VEC2}


@pytest.mark.parametrize(("west", "name"), [("new", PARAKEET), ("old", WAV2VEC2)])
def test_a_hospital_whose_policy_lists_no_backbones_keeps_the_run_on_wav2vec2(
    stock, study, corpus, parakeet, tmp_path, west, name
):
    def node(site, policy):
        own = [row for row in rows_of(corpus) if row["site"] == site]
        keys = {"site": site, "manifest": str(write_manifest(tmp_path / f"{site}.csv", own))}
        listed = {"backbones": f"{SMALL},{parakeet},{WAV2VEC2}"} if policy == "new" else {}
        return keys | {"min-speakers": 1} | listed

    grid = LocalGrid([node("south", "new"), node("west", west)], {})
    run = study("", grid=grid, backbone="auto", method="pretrained")
    assert run.results["backbone"]["name"] == name
    assert list(run.results["methods"]["pretrained"]["sites"]) == ["south", "west"]
    assert ("not allowed at west" in run.results["backbone"]["reason"]) == (west == "old")
    assert stock.cached == {WAV2VEC2, name}
    sent = "".join(reply.content["body"]["json"] for reply in grid.received)
    assert "parakeet_ctc" in sent
    assert parakeet.name not in sent


@pytest.mark.parametrize("online", [True, False])
def test_the_launcher_downloads_for_the_offline_server_app(stock, tmp_path, online):
    stock.online, finished, launcher, server = online, threading.Event(), [], []

    def follow():
        while not finished.wait(0.02):
            downloads.serve(tmp_path, launcher.append)

    with run_folder.locked(tmp_path, run_folder.LAUNCHER_LOCK):
        (thread := threading.Thread(target=follow)).start()
        try:
            found = downloads.fetch(PARAKEET, tmp_path, server.append).config["model_type"]
        except hub.NotDownloaded as error:
            found = str(error)
        finally:
            finished.set()
            thread.join()
    assert ("parakeet_ctc" if online else "check the name and the connection") in found
    assert (len(launcher), server) == (1, [])
    assert not list(tmp_path.glob(".*.part"))


def test_a_hospital_downloads_a_model_by_hand(stock, parakeet):
    done = fcpfl("deploy", "download", PARAKEET)
    assert (done.returncode, stock.cached) == (0, {PARAKEET, WAV2VEC2})
    assert f"is in {parakeet}" in done.stdout


def test_the_notice_of_a_download_gives_its_size(tiny, monkeypatch):
    monkeypatch.setattr(hub, "_cached", lambda name: tiny if name == WAV2VEC2 else None)
    assert hub.download_notice(PARAKEET).endswith("will be downloaded (2.4 GB)")
    assert hub.download_notice(WAV2VEC2) is hub.download_notice(str(tiny)) is None


def test_a_simulation_with_the_default_method_holds_one_backbone_at_a_time(study, monkeypatch):
    alive, at_once, build = weakref.WeakSet(), [], Recogniser.__init__

    def counted(self, *arguments):
        alive.add(self)
        at_once.append(len(alive))
        build(self, *arguments)

    monkeypatch.setattr(Recogniser, "__init__", counted)
    monkeypatch.setattr(loaded, "_loaded", {})
    study(rounds=1, warmup_epochs=1)
    assert len(at_once) > 1
    assert max(at_once) == 1


def test_a_sweep_in_a_language_without_spaces_goes_by_characters(study, monkeypatch):
    monkeypatch.setattr("fcpfl_app.corpus.languages.lead_metric", lambda language: "cer")
    sweep = study(sweep="learning-rate=0.00001,0.01", method="finetuned").results["sweep"]
    scores = [point["methods"]["finetuned"] for point in sweep["points"]]
    best, other = sorted(scores, key=lambda score: score["dev_cer"])
    assert sweep["chosen"] == sweep["points"][scores.index(best)]["value"]
    (comparison,) = sweep["comparisons"]
    assert comparison["difference"] == pytest.approx(other["cer"] - best["cer"])
    assert comparison["difference"] != pytest.approx(other["wer"] - best["wer"])


def test_rounds_may_go_from_auto_to_a_number_that_loses_no_round(quick, tmp_path):
    def resumed(rounds):
        keys = {"out": str(tmp_path), "resume": True, "rounds": rounds}
        return run_folder.check(tmp_path, run_folder.resolve([keys], METHODS))

    run_folder.save_config(tmp_path, resolve([quick, {"rounds": "auto"}], METHODS))
    (tmp_path / "checkpoints/fcpfl/repeat-1/round-3").mkdir(parents=True)
    assert [resumed(rounds).rounds for rounds in ("auto", 3, 8)] == ["auto", 3, 8]
    with pytest.raises(InputError, match="set rounds to 3 or more"):
        resumed(2)
    run_folder.save_config(tmp_path, resumed(3))
    with pytest.raises(InputError, match="has rounds = 3, not 'auto'"):
        resumed("auto")


def test_a_runs_vocabulary_may_move_but_not_change(quick, tmp_path):
    def resumed(path):
        keys = {"out": str(out), "resume": True, "vocabulary": str(path)}
        return run_folder.check(out, run_folder.resolve([keys], METHODS))

    out, first, moved = tmp_path / "run", tmp_path / "a.txt", tmp_path / "b.txt"
    first.write_text("decade\n")
    keys = {"decoder": "beam", "vocabulary": str(first)}
    run_folder.save_config(out, resolve([quick, keys], METHODS))
    first.rename(moved)
    assert resumed(moved).vocabulary == str(moved)
    with pytest.raises(InputError, match=r"a\.txt cannot be read"):
        resumed(first)
    moved.write_text("dab\n")
    with pytest.raises(InputError, match=r"have changed .*: the vocabulary file"):
        resumed(moved)
