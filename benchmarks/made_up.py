"""Randomly initialised backbones and corpora of noise, for figures that need no download."""

import json
import string
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from fcpfl_app.corpus.audio import RATE

SMALL = {
    "hidden_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 256,
    "conv_dim": [32] * 7,
    "num_conv_pos_embeddings": 16,
}
_SYMBOLS = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]


def backbone(folder: Path, architecture: str, shape: dict[str, Any]) -> Path:
    transformers.set_seed(0)
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(_SYMBOLS), **shape)
    transformers.AutoModelForCTC.from_config(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({s: i for i, s in enumerate(_SYMBOLS)}))
    (folder / "tokenizer_config.json").write_text("{}")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


def parakeet(folder: Path, shape: dict[str, Any]) -> Path:
    """An empty `shape` gives the size of the default backbone. Its word pieces are letters."""
    transformers.set_seed(0)
    transformers.logging.disable_progress_bar()
    names = ["<unk>", "\u2581", "'", *string.ascii_lowercase, "<pad>"]
    pieces = Tokenizer(models.BPE({p: i for i, p in enumerate(names)}, [], unk_token="<unk>"))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    config = transformers.ParakeetCTCConfig(
        vocab_size=len(names), pad_token_id=len(names) - 1, encoder_config=shape
    )
    special = {"unk_token": "<unk>", "pad_token": "<pad>"}
    transformers.ParakeetForCTC(config).save_pretrained(folder)
    transformers.ParakeetTokenizer(tokenizer_object=pieces, **special).save_pretrained(folder)
    transformers.ParakeetFeatureExtractor().save_pretrained(folder)
    return folder


def corpus(folder: Path, rows: dict[tuple[str, str], int], seconds: float) -> Path:
    """`rows` says how many utterances each site has in each split, of about `seconds` each."""
    folder.mkdir()
    random, lines = np.random.default_rng(0), ["audio,speaker,text,site,split,synthetic"]
    for (site, split), count in rows.items():
        for take in range(count):
            white = random.normal(size=round(seconds * random.uniform(0.7, 1.3) * RATE))
            noise = np.convolve(white, random.normal(size=4), "same")
            name = f"{site}-{split}-{take}.flac"
            soundfile.write(folder / name, noise / np.abs(noise).max() / 2, RATE)
            lines.append(f"{name},{site}-{split}-{take % 10},a red cup,{site},{split},yes")
    (folder / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "manifest.csv"
