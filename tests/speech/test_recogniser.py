import json
import shutil
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import constants, errors
from safetensors.torch import load_file, save_file

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.speech import families, hardware
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec
from tests.builders import ARCHITECTURES, tiny_backbone

WAVES = [np.random.default_rng(n).normal(0.1, 0.2, n).astype("f") for n in (9000, 4100, 16000, 700)]
ADAPTED = ["q_proj", "k_proj", "v_proj", "out_proj", "intermediate_dense", "output_dense"]


def build(folder, tuning="lora", frozen=0, device="cpu"):
    spec = ModelSpec(backbone=str(folder), tuning=tuning, frozen_layers=frozen, lora_rank=4)
    return families.find(str(folder)).load(spec, device)


def shaken(recogniser):
    random = np.random.default_rng(1)
    return {
        name: (value + random.normal(0, 0.05, value.shape)).astype("f")
        for name, value in recogniser.pretrained.items()
    }


def plain_logits(model, wave):
    inputs = transformers.Wav2Vec2FeatureExtractor()(wave, sampling_rate=16000, return_tensors="pt")
    return model.eval()(inputs.input_values).logits[0]


def merged(folder, weights):
    """The plain transformers model, with each adapter added into its layer."""
    model = transformers.AutoModelForCTC.from_pretrained(folder)
    state = model.state_dict()
    for name, value in weights.items():
        if name.endswith("lora_A"):
            layer = name.removesuffix("lora_A")
            state[f"{layer}weight"] += torch.tensor(weights[f"{layer}lora_B"] @ value)
        elif not name.endswith("lora_B"):
            state[name].copy_(torch.tensor(value))
    return model


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("tuning", "frozen"), [("lora", 0), ("lora", 2), ("full", 0), ("full", 1)])
def test_cached_batches_give_a_plain_forward_pass(
    tmp_path, architecture, norm_first, tuning, frozen
):
    folder = tiny_backbone(tmp_path / "model", architecture, norm_first)
    recogniser = build(folder, tuning, frozen)
    clips = [Clip(lambda w=w: w, len(w), False, "site", str(len(w))) for w in WAVES]
    for clip in clips:
        Runner(recogniser, Cache(tmp_path, 1)).frozen_states(clip)
    recogniser.frozen_states = None  # from here on, only the disk can supply the frozen part
    lowered = [Runner(recogniser, Cache(tmp_path, 1)).frozen_states(clip) for clip in clips]
    for weights in (recogniser.pretrained, shaken(recogniser)):
        recogniser.load(weights)
        reference = merged(folder, weights)
        for training in (False, True):  # they take different attention kernels
            with torch.set_grad_enabled(training):
                output = recogniser.forward(lowered)
            for wave, logits, length in zip(WAVES, output.logits, output.lengths, strict=True):
                assert length == recogniser.backbone.frames(len(wave))
                expected = plain_logits(reference, wave)
                torch.testing.assert_close(logits[:length], expected, atol=2e-4, rtol=1e-4)


def test_adapter_gradients_are_pefts(tiny):
    recogniser = build(tiny)
    weights = shaken(recogniser)
    recogniser.load(weights)
    recogniser.forward([recogniser.frozen_states(WAVES[0])]).logits.square().sum().backward()
    config = peft.LoraConfig(r=4, lora_alpha=4, target_modules=ADAPTED)
    model = peft.inject_adapter_in_model(config, transformers.AutoModelForCTC.from_pretrained(tiny))
    theirs = {n.removesuffix(".default.weight"): p for n, p in model.named_parameters()}
    for name, value in weights.items():
        theirs[name].requires_grad_().data = torch.tensor(value)
    plain_logits(model, WAVES[0]).square().sum().backward()
    assert sum("lora" in name for name in weights) == 3 * len(ADAPTED) * 2
    for name, ours in recogniser.trainable.items():
        torch.testing.assert_close(ours.grad, theirs[name].grad, atol=1e-2, rtol=1e-3)


def test_what_each_tuning_trains(tiny):
    everything = dict(transformers.AutoModelForCTC.from_pretrained(tiny).named_parameters())
    frozen = set(everything) - set(build(tiny, "full").trainable)
    assert frozen == {n for n in everything if "feature_extractor" in n or "masked_spec" in n}
    for tuning in ("lora", "full"):
        names = build(tiny, tuning, frozen=2).trainable
        assert {n.split(".")[3] for n in names if "lm_head" not in n} == {"2"}


def test_a_clip_shorter_than_one_frame_gives_one_frame(tiny):
    assert len(build(tiny).frozen_states(WAVES[0][:20])) == 1


def without(tiny, folder, word):
    folder.mkdir()
    for path in tiny.glob("*.json"):
        (folder / path.name).write_text(path.read_text())
    kept = {k: v for k, v in load_file(tiny / "model.safetensors").items() if word not in k}
    save_file(kept, folder / "model.safetensors")
    return folder


def test_every_site_builds_one_model_without_masked_spec_embed(tiny, tmp_path):
    folder = without(tiny, tmp_path / "m", "masked_spec_embed")
    first, second = (build(folder, "full").network.state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_a_model_with_no_ctc_head_is_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="no weights for lm_head"):
        build(without(tiny, tmp_path / "m", "lm_head"))


def test_another_architecture_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="is a bert model"):
        families.find(str(tmp_path))


@pytest.mark.parametrize(("present", "expected"), [(True, "cuda"), (False, "cpu")])
def test_auto_takes_cuda_when_present(monkeypatch, present, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    assert hardware.pick_device("auto").type == expected


@pytest.mark.parametrize("flag", ["avx512_bf16", "amx_bf16", "avx2"])
def test_bf16_only_where_it_is_native(monkeypatch, flag):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {flag: True}, raising=False)
    assert hardware.trains_in_bf16("auto", torch.device("cpu")) == (flag != "avx2")
    assert not hardware.trains_in_bf16("fp32", torch.device("cpu"))


def serve(monkeypatch, source, folder, lost=None, mirror=False):
    """Stands in for a hub that holds `source`, and loses its connection at the file `lost`."""

    class Absent(errors.RemoteEntryNotFoundError):
        def __init__(self):
            self.response = SimpleNamespace(status_code=404)

    def download(name, file, **options):
        assert constants.HF_HUB_DISABLE_TELEMETRY
        if file == lost:
            raise errors.LocalEntryNotFoundError(file)
        if not (source / file).exists():
            if mirror:
                raise errors.LocalEntryNotFoundError(file) from Absent()
            raise Absent
        return shutil.copy(source / file, folder)

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda *_: f"{folder}/config.json"
    )
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)


@pytest.mark.parametrize("mirror", [False, True])
def test_a_partly_downloaded_backbone_is_completed(tiny, tmp_path, monkeypatch, mirror):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny / name, tmp_path)
    serve(monkeypatch, tiny, tmp_path, mirror=mirror)
    assert families.find("some/name").digest == families.find(str(tiny)).digest
    assert not constants.HF_HUB_DISABLE_TELEMETRY


def test_every_shard_of_a_backbone_is_downloaded(tiny, tmp_path, monkeypatch):
    source, folder = tmp_path / "hub", tmp_path / "cache"
    shutil.copytree(tiny, source, ignore=shutil.ignore_patterns("*.safetensors"))
    network = transformers.AutoModelForCTC.from_pretrained(tiny)
    network.save_pretrained(source, max_shard_size="20KB")
    assert len(list(source.glob("*.safetensors"))) > 1
    folder.mkdir()
    serve(monkeypatch, source, folder)
    assert families.find("some/name").digest == families.find(str(source)).digest


def test_a_lost_connection_is_not_taken_for_a_missing_file(tiny, tmp_path, monkeypatch):
    serve(monkeypatch, tiny, tmp_path, lost="added_tokens.json")
    with pytest.raises(InputError, match="could not be downloaded"):
        families.find("some/name")


def test_a_gpus_rounding_stays_off_until_the_last_of_overlapping_calls_ends(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    calls = [hardware.exact_fp32(torch.device("cuda")) for _ in range(2)]
    for call in calls:
        call.__enter__()
    for call, allowed in zip(calls, (False, True), strict=True):
        call.__exit__(None, None, None)
        assert torch.backends.cudnn.allow_tf32 == allowed
        assert torch.backends.cuda.cudnn_sdp_enabled() == allowed
