"""Training as it is done without fcpfl: the transformers Trainer with peft, on Parakeet."""

import math
import tempfile
from collections.abc import Sequence
from typing import Any

import peft
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from benchmarks.contenders import Figures, clock, peak_memory
from benchmarks.speech import Speech, seconds
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.speech import hardware
from fcpfl_app.speech.decoding import GREEDY
from fcpfl_app.speech.loading import load_network

_ADAPTED = ["q_proj", "k_proj", "v_proj", "o_proj", "linear1", "linear2"]


def untrained(speech: Speech) -> Figures:
    model = _network(speech)
    return {"wer": _score(model, speech), "bytes": sum(p.nbytes for p in model.parameters())}


def trainer(speech: Speech, epochs: float, batch: int) -> Figures:
    """With length grouping, a fused optimiser, and bf16 where it is native."""
    recipe, rank = speech.plan.recipe, speech.plan.spec.model.lora_rank
    adapters = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=_ADAPTED)
    model, collate = peft.get_peft_model(_network(speech), adapters), _Collator(speech)
    utterances, began = speech.first(epochs), clock()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=batch,
            num_train_epochs=math.ceil(epochs),
            learning_rate=recipe.learning_rate,
            warmup_steps=0.1,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            bf16=hardware.trains_in_bf16("auto", model.device),
            use_cpu=model.device.type == "cpu",
            dataloader_pin_memory=model.device.type == "cuda",
            label_names=["labels"],
            remove_unused_columns=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        examples = [collate.example(utterance) for utterance in utterances]
        loop = transformers.Trainer(
            model, arguments, collate, examples, processing_class=collate.extractor
        )
        loop.remove_callback(transformers.PrinterCallback)
        loop.train()
    audio = seconds(utterances) * math.ceil(epochs)
    figures = {"seconds": clock() - began, "audio": audio, **peak_memory()}
    return figures | {"wer": _score(model, speech)}


def _network(speech: Speech) -> Any:
    """With every layer in every step, and BatchNorm's statistics kept, as in fcpfl."""
    transformers.set_seed(0)
    model = load_network(speech.found.backbone)
    model.encoder.layerdrop = 0.0
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.eval().train = lambda mode=True: None  # type: ignore[method-assign, assignment, return-value, misc]
    return model.to(hardware.pick_device("auto"))


class _Collator:
    def __init__(self, speech: Speech) -> None:
        self._speech, self._backbone = speech, speech.found.backbone
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(self._backbone.folder)

    def example(self, utterance: Utterance) -> dict[str, torch.Tensor]:
        found = self.extractor(utterance.clip.read(), sampling_rate=RATE, return_tensors="pt")
        labels = self._backbone.target(self._speech.text(utterance), utterance.clip.samples)
        features = found["input_features"][found["attention_mask"]]
        return {"input_features": features, "labels": torch.tensor(labels)}

    def __call__(self, examples: Sequence[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        features = [example["input_features"] for example in examples]
        masks = [torch.ones(len(own), dtype=torch.long) for own in features]
        labels = [example["labels"] for example in examples]
        return {
            "input_features": pad_sequence(features, True),
            "attention_mask": pad_sequence(masks, True),
            "labels": pad_sequence(labels, True, self._backbone.blank),
        }


@torch.no_grad()
def _score(model: Any, speech: Speech) -> float:
    collate, texts = _Collator(speech), []
    for utterance in speech.dev:
        features = collate.example(utterance)["input_features"][None].to(model.device)
        posteriors = model.eval()(input_features=features).logits[0].float().softmax(-1)
        texts.append(GREEDY(posteriors.cpu().numpy(), speech.found.backbone).text)
    return speech.dev_wer(texts)
