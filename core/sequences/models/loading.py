"""Loading a model's weights, once for all threads. Its own code is never run, and nothing is unpickled."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from ...runs import InputError, Progress, Working, first_line
from ...runs.background import Report, fork_safe_lock, in_background
from ...runs.cache import BoundedCache
from .check import connected
from .model import LanguageModel
from .tokens import Reader

_models: BoundedCache[LanguageModel] = BoundedCache(most_bytes=2 * 2**30, most_entries=3)
_loading = fork_safe_lock()  # transformers changes global settings while it loads


def load_model(reader: Reader, device: torch.device) -> Working[LanguageModel]:
    """A model whose layers can be watched."""
    model = yield from load_any_model(reader, device)
    if model.refusal:
        raise InputError(model.refusal)
    return model


def load_any_model(reader: Reader, device: torch.device) -> Working[LanguageModel]:
    key, loading = (reader.files.folder, device), Progress(f"Loading {reader.files.name}")

    def load(report: Report) -> LanguageModel:
        reader.files.fetch_weights(report)
        with _loading, quiet():
            report(loading)
            if known := _models.get(key):
                return known
            net = _load(reader).eval().requires_grad_(False)
            model = connected(LanguageModel(reader, net, torch.device("cpu")))
            size = sum(weight.nbytes for weight in net.parameters())
            return _models.put(key, replace(model, net=net.to(device), device=device), size)

    return _models.get(key) or (yield from in_background(load, loading))


def _load(reader: Reader) -> Any:
    name = reader.files.name
    try:
        loaded: Any = _loader(reader).from_pretrained(
            reader.files.folder,
            attn_implementation="eager",
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # or transformers may swap in code from the Hub
            local_files_only=True,
            output_loading_info=True,
        )
    except Exception as error:  # a folder can be wrong in more ways than transformers has error classes
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs its own code to load, and remote code is never run") from None
        raise InputError(f"cannot load {name} as a causal language model: {first_line(error)}") from None
    net, found = loaded
    if found["missing_keys"]:  # transformers would fill them with random numbers
        raise InputError(f"{name} is not a whole language model: it lacks {min(found['missing_keys'])}")
    return net


def _loader(reader: Reader) -> Any:
    """Some wrappers of a language model load only as a model that also sees images."""
    from transformers.models.auto import modeling_auto as auto

    kind = reader.files.read_json("config.json").get("model_type")
    wrapper = kind in auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    causal = kind in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return auto.AutoModelForImageTextToText if wrapper and not causal else auto.AutoModelForCausalLM


@contextmanager
def quiet() -> Iterator[None]:
    """We show our own progress, and a refusal is one line."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):  # such as fla's, when it finds no GPU
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
