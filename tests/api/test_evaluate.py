import json
import shutil

import jiwer
import pytest
import soundfile
import torch
import transformers
from tokenizers import Tokenizer

from fcpfl_app import InputError, evaluate, load
from fcpfl_app.base.files import content_hash
from fcpfl_app.recognition import evaluation
from fcpfl_app.speech import hub, language_models, memory
from fcpfl_app.speech.stock import PARAKEET
from tests.builders import RATE, rows_of, write_manifest
from tests.cli.in_process import fcpfl


def scored_rows(manifest):
    return [row for row in rows_of(manifest) if row["split"] == "test"]


def counts(rows, texts):
    references, texts = [row["text"].lower() for row in rows], [text.lower() for text in texts]
    words = jiwer.process_words(references, texts)
    errors = words.substitutions + words.deletions + words.insertions
    return errors, pytest.approx(words.wer), pytest.approx(jiwer.cer(references, texts))


def plain_ctc(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForCTC.from_pretrained(folder).eval()

    def hear(wave):
        logits = model(**processor(wave, sampling_rate=RATE, return_tensors="pt")).logits
        text = processor.batch_decode(logits.argmax(-1))[0]
        return " ".join(text.replace("<unk>", "").split())

    return hear


def plain_whisper(folder):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder).eval()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def hear(wave):
        heard = extractor(wave, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(heard, language="en", task="transcribe")[0]
        return tokenizer.decode(tokens.tolist()).strip()

    return hear


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """A language model's text, and a vocabulary."""
    folder = tmp_path_factory.mktemp("words")
    (folder / "text.txt").write_text("ab cd\ndecade ea bc\nde ba decade\n")
    (folder / "names.txt").write_text("Cb\n")
    return folder


@pytest.fixture(scope="module")
def aided(study, words, tmp_path_factory):
    """A run with its own language model and vocabulary, whose files have since gone."""
    own = shutil.copytree(words, tmp_path_factory.mktemp("own") / "words")
    files = {"language_model": str(own / "text.txt"), "vocabulary": str(own / "names.txt")}
    run = study(method="fedavg", rounds=1, warmup_epochs=0, decoder="beam", **files)
    shutil.rmtree(own)
    return run


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet", "whisper"])
def test_a_stock_models_greedy_score_is_that_of_a_plain_loop(tiny_models, corpus, family):
    folder, rows = tiny_models[family], scored_rows(corpus)
    plain_loop = plain_whisper if family == "whisper" else plain_ctc
    with torch.no_grad():
        texts = list(map(plain_loop(folder), (soundfile.read(r["audio"])[0] for r in rows)))
    assert len(set(texts)) > 1
    found = evaluate(folder, corpus, decoder="greedy", device="cpu")
    assert (found.errors, found.wer, found.cer) == counts(rows, texts)
    assert (found.stock, found.language, found.greedy) == (True, "en", None)


def test_an_exported_model_scores_as_in_its_run(plain, corpus, monkeypatch):
    monkeypatch.setitem(evaluation._STEP_SECONDS, "cpu", 4)
    events, reported = [], plain.results["methods"]["fcpfl"]
    found = evaluate(plain.folder / "model", corpus, device="cpu", progress=events.append)
    for key in ("wer", "cer", "errors", "words", "speakers", "utterances"):
        assert getattr(found, key) == pytest.approx(reported[key])
    assert found.ci95 == pytest.approx(reported["ci95"], abs=0.02)  # other random draws
    assert (found.decoder.kind, found.stock, found.marked_test) == ("greedy", False, True)
    assert sum(score.errors for score in found.by_speaker.values()) == found.errors
    shares = [event.share for event in events if event.share]
    assert len(shares) > 1 and shares == sorted(set(shares)) and events[-1].seconds_left > 0


def test_both_figures_are_those_of_transcribing_with_each_decoder(plain, corpus, tmp_path):
    folder = shutil.copytree(plain.folder / "model", tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    # English weighs so much that the two must differ.
    card["decoder"] = {"kind": "beam", "language_model": "built-in", "lm_weight": 10}
    (folder / "model.json").write_text(json.dumps(card))
    rows, found = scored_rows(corpus), evaluate(folder, corpus)
    for score, model in ((found, load(folder)), (found.greedy, load(folder, decoder="greedy"))):
        texts = [model.transcribe(row["audio"]).text for row in rows]
        assert (score.errors, score.wer, score.cer) == counts(rows, texts)
    assert found.decoder_gain.difference == pytest.approx(found.wer - found.greedy.wer)
    assert found.cer != found.greedy.cer


def test_a_moved_model_keeps_its_decoder_on_a_new_machine(aided, corpus, tmp_path):
    model = shutil.copytree(aided.folder / "model", tmp_path / "model")
    language_models.path_of(content_hash(model / "language-model")).unlink()
    found, reported = evaluate(model, corpus), aided.results
    assert found.decoder.model_dump() == reported["decoder"] | {"chosen_on_dev": False}
    assert (found.decoder.language_model, found.decoder.vocabulary) == ("own", 1)
    assert found.greedy.errors == reported["methods"]["fedavg"]["greedy"]["errors"]
    (model / "language-model").write_text("other words")
    with pytest.raises(InputError, match="language-model is missing or damaged"):
        load(model)


def test_only_what_is_asked_for_changes_in_a_stored_decoder(aided, plain, words, tmp_path):
    model = shutil.copytree(aided.folder / "model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text())
    card["decoder"]["lm_weight"] = 0.123
    (model / "model.json").write_text(json.dumps(card))
    (tmp_path / "two.txt").write_text("ab\ncd\n")

    def decoder(folder=model, **keys):
        spec = load(folder, **keys)._loaded.card.decoder
        return spec.kind, spec.language_model_kind, spec.lm_weight == 0.123, spec.vocabulary

    assert decoder() == decoder(decoder="beam") == ("beam", "own", True, ("Cb",))
    assert decoder(language_model=words / "text.txt") == decoder()
    assert decoder(vocabulary=tmp_path / "two.txt") == ("beam", "own", True, ("ab", "cd"))
    assert decoder(vocabulary="none") == ("beam", "own", True, ())
    assert decoder(language_model="none") == ("beam", None, False, ("Cb",))
    assert decoder(decoder="greedy") == ("greedy", None, False, ())
    greedy = plain.folder / "model"
    assert decoder(greedy) == decoder(greedy, language_model="none") == decoder(decoder="greedy")
    assert decoder(greedy, language_model=words / "text.txt") == ("beam", "own", False, ())


def test_the_scored_sentences_never_enter_a_language_model(tiny, corpus, words, tmp_path):
    answers = "".join(f"{row['text']}\n" for row in scored_rows(corpus))
    (tmp_path / "leaky.txt").write_text((words / "text.txt").read_text() + answers * 20)
    fair, leaky = (
        evaluate(tiny, corpus, language_model=path)
        for path in (words / "text.txt", tmp_path / "leaky.txt")
    )
    assert leaky == fair


def test_a_model_of_format_1_stays_greedy_and_scores_in_its_own_letters(plain, corpus, tmp_path):
    model = shutil.copytree(plain.folder / "model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text()) | {"format": 1}
    del card["decoder"], card["model"]["language"]
    (model / "model.json").write_text(json.dumps(card))
    old, english = evaluate(model, corpus), evaluate(model, corpus, language="en")
    assert (old.decoder.kind, old.language) == ("greedy", None)
    assert (english.decoder.kind, english.language) == ("greedy", "en")


@pytest.mark.parametrize("split", ["", "train"])
def test_without_test_rows_all_are_scored_and_bad_ones_are_named(plain, corpus, tmp_path, split):
    rows = [row | {"split": split} for row in scored_rows(corpus)]
    rows[1]["audio"] = "gone.wav"
    manifest = write_manifest(tmp_path / "m.csv", rows)
    done = fcpfl("evaluate", plain.folder / "model", manifest, "--json")
    found = json.loads(done.stdout)
    assert (found["utterances"], found["marked_test"]) == (len(rows) - 1, False)
    assert (found["format"], found["wer"]) == (1, pytest.approx(found["errors"] / found["words"]))
    assert [(row["row"], row["reason"]) for row in found["excluded"]] == [(3, "missing")]
    printed = fcpfl("evaluate", plain.folder / "model", manifest).stdout
    for part in ("{:.3f} ({:.3f}-{:.3f})".format(found["wer"], *found["ci95"]), "greedy decoding"):
        assert part in printed
    assert "Row 3 was not scored" in printed and "trained on any of them" in printed


def test_the_commands_take_a_vocabulary(tiny, corpus, words):
    options = ["--vocabulary", words / "names.txt", "--set", "language-model=none"]
    printed = fcpfl("evaluate", tiny, corpus, *options).stdout
    assert "beam search with a vocabulary of 1 entry" in printed and "greedy decoding" in printed
    audio = [row["audio"] for row in scored_rows(corpus)]
    helped = fcpfl("transcribe", tiny, *audio, *options).stdout
    plain = fcpfl("transcribe", tiny, *audio, "--set", "decoder=greedy").stdout
    assert helped.split().count("CB") > plain.split().count("CB")


@pytest.mark.parametrize("name", ["runs/a/model", "run/model", "runs/modle", "model", "./a/b"])
def test_a_mistyped_folder_is_not_looked_up(corpus, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "_fetch", lambda *_: pytest.fail("the hub was asked"))
    (tmp_path / "runs").mkdir()
    done = fcpfl("evaluate", name, corpus)
    assert done.returncode == 2 and "does not exist" in done.stderr


def test_a_name_is_announced_and_fetched_from_the_hub(tiny, monkeypatch):
    monkeypatch.setattr(hub, "_fetch", lambda name, file, *_: tiny / file)
    events = []
    assert load("someone/recogniser", decoder="greedy", progress=events.append).folder == tiny
    assert "will be downloaded" in str(events[0])


@pytest.mark.parametrize("command", ["evaluate", "transcribe", "adapt"])
def test_each_refusal_is_one_line_with_its_cure(tiny, corpus, tmp_path, monkeypatch, command):
    def offline(*_):
        raise ConnectionError

    def refusal(model, *options):
        rest = {
            "transcribe": [rows_of(corpus)[0]["audio"]],
            "adapt": [corpus, "--out", tmp_path / "new"],
        }
        done = fcpfl(command, model, *rest.get(command, [corpus]), *options)
        assert (done.returncode, done.stdout) == (2, "")
        assert not (tmp_path / "new").exists()
        return done.stderr.splitlines()[-1]

    monkeypatch.setattr(hub, "_fetch", offline)
    monkeypatch.setattr(hub, "_cached", lambda name: None)
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert/config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "cut.arpa").write_text("\\data\\\nngram 1=3\n\n\\1-grams:\n-1.0 ab\n")
    assert "is a bert model" in refusal(tmp_path / "bert")
    assert "could not be downloaded" in refusal("someone/recogniser")
    assert "cut.arpa" in refusal(PARAKEET, "--set", f"language-model={tmp_path / 'cut.arpa'}")
    assert "does not know the language" in refusal(tiny, "--set", "language=zh")
    assert "has no effect" in refusal(tiny, "--set", "clusters=2")
    assert "Leave site out" in refusal(tiny, "--site", "north")
    monkeypatch.setattr(memory, "host_bytes", lambda: 1e8)
    for model in (tiny, PARAKEET):
        assert "GB of memory" in refusal(model, "--set", "device=cpu")
