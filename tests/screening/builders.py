"""Buzzes that stand in for voices. Pitch carries the label."""

import numpy as np
import soundfile

from fcpfl_app.screening.cases import Cases
from tests.builders import RATE, silence, write_manifest

PITCH = {"ad": 110, "hc": 170, "mci": 260}


def buzz(hertz, seconds, level=0.2):
    time = np.arange(round(seconds * RATE)) / RATE
    return (level * sum(np.sin(2 * np.pi * n * hertz * time) / n for n in range(1, 6))).astype("f")


def speak(runs, pauses, hertz=150, syllable=0.2):
    """`runs` are counts of syllables, each a swell of loudness, with `pauses` between them."""
    parts = [silence(0.4)]
    for count, pause in zip(runs, [*pauses, 0.4], strict=True):
        wave = buzz(hertz, count * syllable)
        swell = 0.6 - 0.4 * np.cos(2 * np.pi * np.arange(len(wave)) / RATE / syllable)
        parts += [(wave * swell).astype("f"), silence(pause)]
    wave = np.concatenate(parts)
    return wave + np.random.default_rng(len(wave)).normal(0, 1e-4, len(wave)).astype("f")


def voice_corpus(folder, sites=(("north", "ad hc mci", 15), ("south", "ad hc", 12))):
    """Two recordings a speaker. South lacks a class. Names are markers that must never leave."""
    random, rows = np.random.default_rng(0), []
    for site, names, speakers in sites:
        for person in range(speakers):
            label = names.split()[person % len(names.split())]
            for take in range(2):
                name = f"secretfile{len(rows)}-{take}.wav"
                wave = buzz(PITCH[label] * random.uniform(0.93, 1.07), random.uniform(0.6, 0.7))
                soundfile.write(folder / name, wave + random.normal(0, 2e-3, len(wave)), RATE)
                cells = {"speaker": f"secretperson{site}{person}", "label": label, "site": site}
                rows.append(
                    {"audio": name, **cells, "age": 60 + person, "sex": "FM"[person % 5 > 2]}
                )
    return write_manifest(folder / "manifest.csv", rows)


def blobs(classes, seed, count=60, present=None):
    random = np.random.default_rng(seed)
    labels = random.choice(present or classes, count)
    values = (random.normal(size=(count, 6)) + 1.5 * np.eye(6)[labels]).clip(-4, 4).astype("f")
    return Cases(values, labels, np.arange(count) // 2, classes)


WORDS = [
    "the",
    "a",
    "boy",
    "girl",
    "mother",
    "falls",
    "runs",
    "takes",
    "water",
    "cookie",
    "stool",
    "sink",
    "over",
    "from",
]


def tiny_sentence_model(folder):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(
        models.WordLevel({w: n for n, w in enumerate(["[UNK]", *WORDS])}, "[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=20, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def description(random, hesitant):
    """Made-up utterances. A hesitant speaker has fillers, and repeats words."""
    forms = ["{0}", "{0} &-uh {0}", "&-um {0}"][: 3 if hesitant else 1]
    return [
        " ".join(random.choice(forms).format(w) for w in random.choice(WORDS, 6)) for _ in "abcd"
    ]
