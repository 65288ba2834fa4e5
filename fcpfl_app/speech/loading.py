"""Reading a backbone's weights through transformers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from fcpfl_app.base.errors import InputError
from fcpfl_app.speech.backbone import Backbone

_lock = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """transformers' switches and torch's generator are process-wide, so they are restored."""
    logs = transformers.logging
    with _lock, torch.random.fork_rng(devices=[]):
        verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
        logs.set_verbosity_error()
        logs.disable_progress_bar()
        try:
            yield
        finally:
            logs.set_verbosity(verbosity)
            if bars:
                logs.enable_progress_bar()


def _load(loader: str, folder: Path) -> Any:
    try:
        with quietly():
            return getattr(transformers, loader).from_pretrained(
                folder, dtype=torch.float32, local_files_only=True, output_loading_info=True
            )
    except Exception as error:  # damaged weights surface as errors of many kinds
        raise InputError(
            f"The weights in {folder} cannot be loaded ({error}). Copy them again."
        ) from error


def load_encoder(folder: Path) -> Any:
    """A text model. Its pooler is not used, so it may be missing."""
    network, report = _load("AutoModel", folder)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{folder} has no weights for {missing[0]}. Copy it again.")
    return network.eval()


def load_network(backbone: Backbone) -> Any:
    network, report = _load(backbone.loader, backbone.folder)
    # Never used here, and random in each process when the checkpoint lacks it.
    if hasattr(network.base_model, "masked_spec_embed"):
        network.base_model.masked_spec_embed.data.zero_()
    if missing := sorted(k for k in report["missing_keys"] if "masked_spec_embed" not in k):
        raise InputError(
            f"{backbone.folder} has no weights for {missing[0]}. "
            "Choose a backbone that has been fine-tuned for recognition."
        )
    return network


def convert(backbone: Backbone, folder: Path) -> None:
    """Write the backbone's weights into `folder` as safetensors."""
    with quietly():
        load_network(backbone).save_pretrained(folder)
