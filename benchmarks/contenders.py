"""Three ways to tune one recogniser. Each gives its time, memory, bytes and dev WER."""

import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.isolation import peak_bytes
from benchmarks.speech import Speech, fitted_router, seconds
from benchmarks.tables import CLUSTERS
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import TrainReply
from fcpfl_app.recognition import scoring, training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.speech import adapters, hardware
from fcpfl_app.speech.decoding import GREEDY
from fcpfl_app.speech.loading import load_network
from fcpfl_app.speech.runner import Runner

ADAPTED = ["q_proj", "k_proj", "v_proj", "out_proj", "intermediate_dense", "output_dense"]
Figures = dict[str, Any]


def peak_memory() -> Figures:
    peaks = {"memory_gb": peak_bytes(os.getpid()) / 1e9}
    if torch.cuda.is_available():
        peaks["gpu_memory_gb"] = torch.cuda.max_memory_allocated() / 1e9
    return peaks


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def untrained(speech: Speech) -> Figures:
    return {"wer": _score(network(speech), speech)}


def plain(speech: Speech, epochs: float) -> Figures:
    """transformers as it comes: fp32, one utterance a step, all but the convolutions trained."""
    model, began = network(speech).train(), clock()
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5)
    collate, utterances = Collator(speech), speech.first(epochs) * math.ceil(epochs)
    for utterance in utterances:
        batch = collate([collate.example(utterance)])
        model(**{name: value.to(model.device) for name, value in batch.items()}).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    figures = {"seconds": clock() - began, "audio": seconds(utterances), **peak_memory()}
    sent = CLUSTERS * _size(model.state_dict())
    return figures | {"bytes": sent, "wer": _score(model, speech)}


def trainer(speech: Speech, epochs: float) -> Figures:
    """The Trainer with LoRA, length grouping, a fused optimiser, and bf16 where it is native."""
    model, collate, recipe = (
        with_lora(network(speech), speech),
        Collator(speech),
        speech.plan.recipe,
    )
    began, utterances = clock(), speech.first(epochs)
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=4,
            num_train_epochs=math.ceil(epochs),
            learning_rate=recipe.learning_rate,
            warmup_steps=0.1,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            bf16=hardware.trains_in_bf16("auto", model.device),
            use_cpu=model.device.type == "cpu",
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
    sent = CLUSTERS * _size({n: p for n, p in model.named_parameters() if p.requires_grad})
    model = loop.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    return figures | {"bytes": sent, "wer": _score(model.merge_and_unload(), speech)}


def product(speech: Speech, epochs: float, clusters: int = 0) -> Figures:
    """From an empty cache: one model, or with `clusters`, fcpfl-plus and its routing.

    `cached_seconds` is what each further pass costs. `audio` includes the silence that is trimmed.
    """
    plan, utterances = speech.plan, speech.first(epochs)
    recogniser = speech.found.backbone.load(plan.spec.model, "auto")
    recipe = plan.recipe.model_copy(update={"epochs": math.ceil(epochs)})
    start, layout, clips = recogniser.initial_weights(0), Layout(), [u.clip for u in utterances]
    with tempfile.TemporaryDirectory() as folder:
        runner, began = Runner(recogniser, Cache(Path(folder), 20)), clock()
        for clip in clips:
            runner.frozen_states(clip)
        if clusters:
            router = fitted_router(runner, utterances, "blended", clusters)
            layout = Layout(router=router, owners=("shared", "cluster"))
            start = adapters.with_clusters(start, clusters, 0)
        by_cluster = layout.training_weights(memberships(runner, layout.router, clips))
        ones, mix = layout.for_network(by_cluster, 0)
        examples = training.examples_of(runner, utterances, ones, recipe.trim_silence, mix)
        cached = clock()
        weights = training.train(recogniser, start, examples, recipe, 0).weights
        ended = clock()
    figures = {"seconds": ended - began, "cached_seconds": ended - cached, **peak_memory()}
    runner = Runner(recogniser, speech.found.cache)
    texts = scoring.transcription_of(runner, layout, speech.dev).of_whole([weights])
    return figures | {
        "audio": seconds(utterances) * recipe.epochs,
        "trimmed": 1 - sum(example.seconds for example in examples) / seconds(utterances),
        "bytes": _packed([weights] * (1 if clusters else CLUSTERS)),
        "wer": speech.dev_wer(texts),
    }


def network(speech: Speech) -> Any:
    transformers.set_seed(0)
    model = load_network(speech.found.backbone)
    model.config.apply_spec_augment = False
    model.freeze_feature_encoder()
    return model.to(hardware.pick_device("auto"))


def with_lora(model: Any, speech: Speech) -> Any:
    import peft

    rank = speech.plan.spec.model.lora_rank
    config = peft.LoraConfig(
        r=rank, lora_alpha=rank, target_modules=ADAPTED, modules_to_save=["lm_head"]
    )
    return peft.get_peft_model(model, config)


class Collator:
    def __init__(self, speech: Speech) -> None:
        self._speech = speech
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(
            speech.found.backbone.folder
        )

    def example(self, utterance: Utterance) -> dict[str, Any]:
        values = self.extractor(utterance.clip.read(), sampling_rate=RATE).input_values[0]
        labels = self._speech.found.backbone.encode(self._speech.text(utterance))
        return {"input_values": values, "labels": torch.tensor(labels)}

    def __call__(self, examples: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
        waves = [{"input_values": example["input_values"]} for example in examples]
        labels = torch.nn.utils.rnn.pad_sequence([e["labels"] for e in examples], True, -100)
        return {**self.extractor.pad(waves, return_tensors="pt"), "labels": labels}


@torch.no_grad()
def posteriors(model: Any, collate: Collator, utterance: Utterance) -> torch.Tensor:
    values = collate([collate.example(utterance)])["input_values"].to(model.device)
    return model.eval()(values).logits[0].softmax(-1)


def _score(model: Any, speech: Speech) -> float:
    collate, backbone = Collator(speech), speech.found.backbone
    heard = (posteriors(model, collate, u).cpu().numpy() for u in speech.dev)
    return speech.dev_wer([GREEDY(frames, backbone).text for frames in heard])


def _size(tensors: dict[str, torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def _packed(models: list[Weights]) -> int:
    parts = {Part("cluster", number): weights for number, weights in enumerate(models)}
    return wire.size(wire.pack(Envelope(TrainReply(site="a", loss=0, weight=1), parts)))
