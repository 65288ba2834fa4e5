"""Tiny Parakeet models, whose word pieces spell the tone corpus."""

from functools import cache

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.builders import RATE, sing

LETTERS = "abcde"
MERGES = [*(("\u2581", letter) for letter in LETTERS), ("d", "e")]
PIECES = ["<unk>", "\u2581", "'", *LETTERS, *map("".join, MERGES), "<pad>"]


def tiny_parakeet(folder, learnt=True):
    """`learnt` teaches it the tones, in a few seconds. Otherwise it is random."""
    for part in _parts(learnt):
        part.save_pretrained(folder)
    return folder


@cache
def _parts(learnt):
    torch.manual_seed(0)
    pieces = Tokenizer(models.BPE({p: i for i, p in enumerate(PIECES)}, MERGES, unk_token="<unk>"))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    pieces.add_special_tokens(["<unk>", "<pad>"])
    tokenizer = transformers.ParakeetTokenizer(
        tokenizer_object=pieces, unk_token="<unk>", pad_token="<pad>"
    )
    extractor = transformers.ParakeetFeatureExtractor(feature_size=24)
    encoder = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
        "conv_kernel_size": 5,
        "num_mel_bins": 24,
        "subsampling_factor": 4,
        "subsampling_conv_channels": 8,
        "initializer_range": 0.15,
        **dict.fromkeys(("dropout", "activation_dropout", "attention_dropout", "layerdrop"), 0.0),
    }
    model = transformers.ParakeetForCTC(
        transformers.ParakeetCTCConfig(
            vocab_size=len(PIECES), pad_token_id=len(PIECES) - 1, encoder_config=encoder
        )
    )
    if learnt:
        _learn(model, extractor, tokenizer)
    else:
        for value in model.parameters():
            if value.dim() == 1:  # zeros and ones would hide mistakes
                value.data += 0.1 * torch.randn_like(value)
    return model, tokenizer, extractor


def _learn(model, extractor, tokenizer, steps=200):
    random = np.random.default_rng(0)

    def batch():
        words = ["".join(random.permutation(list("ABCDE"))[:2]) for _ in range(16)]
        texts = [f"{a} {b}" for a, b in zip(words[::2], words[1::2], strict=True)]
        waves = [sing(text, random, random.uniform(0.1, 0.5)) for text in texts]
        labels = tokenizer([text.lower() for text in texts], padding=True, return_tensors="pt")
        features = extractor(waves, sampling_rate=RATE, return_tensors="pt")
        return {**features, "labels": labels["input_ids"]}

    batches, optimiser = [batch() for _ in range(25)], torch.optim.Adam(model.parameters(), 6e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, steps)
    for step in range(steps):
        optimiser.zero_grad()
        model(**batches[step % len(batches)]).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
