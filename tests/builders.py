"""Tiny random backbones, and a corpus of tones in which each letter has a pitch."""

import csv
import json

import numpy as np
import soundfile
import torch
import transformers

RATE = 16_000
VOCABULARY = {t: i for i, t in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDE'"])}
ARCHITECTURES = ("wav2vec2", "data2vec-audio", "hubert", "wavlm")
COLUMNS = ["audio", "speaker", "text", "site", "split", "sex", "age"]


def tiny_backbone(folder, architecture="wav2vec2", norm_first=False, seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(VOCABULARY),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=48,
        conv_dim=[24, 24],
        conv_kernel=[80, 9],
        conv_stride=[40, 8],
        num_conv_pos_embeddings=3 if architecture == "data2vec-audio" else 16,
        num_conv_pos_embedding_groups=2,
        feat_extract_norm="layer" if norm_first else "group",
        do_stable_layer_norm=norm_first,
        initializer_range=0.2,
    )
    model = transformers.AutoModelForCTC.from_config(config)
    for name, value in model.named_parameters():
        if value.dim() == 1 or "gru_rel_pos_const" in name:  # zeros and ones would hide mistakes
            value.data += 0.1 * torch.randn_like(value)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(VOCABULARY))
    (folder / "tokenizer_config.json").write_text("{}")
    (folder / "preprocessor_config.json").write_text('{"do_normalize": true}')
    return folder


def tone(hertz, seconds, level=0.3):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype("f")


def silence(seconds):
    return np.zeros(round(seconds * RATE), "f")


def sing(text, random, pause=0.1, level=0.3, accent=0):
    # Whole frames and multiples of 50 Hz make a tone quick to learn. An accent detunes it.
    parts, pause = [silence(0.1)], round(pause * 50) / 50
    for letter in text:
        pitch = 300 + 250 * "ABCDE".find(letter) + accent
        parts.append(silence(pause) if letter == " " else tone(pitch, 0.1, level))
    wave = np.concatenate([*parts, silence(0.1)])
    return wave + random.normal(0, 1e-3, len(wave)).astype("f")


def tone_corpus(folder, takes=(("north", 4), ("south", 2), ("west", 3))):
    """Sites of unequal size. Ids, file names and one word are markers that must never leave."""
    random = np.random.default_rng(0)
    people = [("server", "train", 4)] * 6
    for site, count in takes:
        people += [(site, "train", count)] * 3 + [(site, "dev", 1)] * 2 + [(site, "test", 2)] * 2
    rows = []
    folder.mkdir(parents=True, exist_ok=True)
    for number, (site, split, count) in enumerate(people):
        for take in range(count):
            words = ["".join(random.permutation(list("ABCDE"))[:2]) for _ in range(2)]
            text = " ".join([*words, "DECADE"] if take == 0 else words)
            wave = sing(text, random, random.uniform(0.1, 0.5), random.uniform(0.15, 0.5), 2)
            name = f"secretfile{number}-{take}.wav"
            soundfile.write(folder / name, wave, RATE)
            cells = [
                name,
                f"secretperson{number}",
                text,
                site,
                split,
                "FM"[number % 2],
                20 + number,
            ]
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return write_manifest(folder / "manifest.csv", rows)


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def rows_of(manifest):
    """With absolute audio paths, so that they can be written anywhere."""
    with manifest.open(newline="", encoding="utf-8") as file:
        return [{**r, "audio": str(manifest.parent / r["audio"])} for r in csv.DictReader(file)]
