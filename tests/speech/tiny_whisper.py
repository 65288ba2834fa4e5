"""A tiny Whisper model that hears three seconds at a time, and knows three languages."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.builders import RATE, sing

MERGES = [*(("\u0120", letter) for letter in "abcde"), ("d", "e")]
PIECES = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
NAMES = "endoftext startoftranscript en de zh translate transcribe nospeech notimestamps"
IDS = {name: len(PIECES) + place for place, name in enumerate(NAMES.split())}
PROMPT = [IDS[name] for name in ("startoftranscript", "en", "transcribe", "notimestamps")]
KNOWN = {text: sing(text, np.random.default_rng(0), 0.3) for text in ("AB", "DE CA", "B ED C")}


def tiny_whisper(folder):
    """It has learnt `KNOWN` by heart. A random model would never end its text."""
    torch.manual_seed(0)
    pieces = Tokenizer(models.BPE({piece: i for i, piece in enumerate(PIECES)}, MERGES))
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = decoders.ByteLevel()
    pieces.add_special_tokens([f"<|{name}|>" for name in IDS])
    marks = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), IDS["endoftext"])
    marks["decoder_start_token_id"] = PROMPT[0]
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    config = transformers.WhisperConfig(
        vocab_size=pieces.get_vocab_size(),
        d_model=32,
        max_source_positions=150,
        max_target_positions=32,
        init_std=0.2,
        begin_suppress_tokens=None,
        **{f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()},
        **marks,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    extractor = transformers.WhisperFeatureExtractor(feature_size=80, chunk_length=3)
    _learn(model, extractor, pieces)
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": IDS[code] for code in ("en", "de", "zh")},
        task_to_id={task: IDS[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=IDS["notimestamps"],
        suppress_tokens=[PIECES.index("("), IDS["nospeech"]],
        begin_suppress_tokens=[IDS["endoftext"]],
        max_length=32,
        **marks,
    )
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    pieces.save(str(folder / "tokenizer.json"))
    return folder


def _learn(model, extractor, pieces, steps=60):
    heard = extractor(list(KNOWN.values()), sampling_rate=RATE, return_tensors="pt").input_features
    texts = [[*PROMPT[1:], *pieces.encode(f" {t.lower()}").ids, IDS["endoftext"]] for t in KNOWN]
    labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), True, -100)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        model(heard, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
