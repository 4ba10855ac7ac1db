"""Small random language models in folders, so that the text path is tested with no download."""

import tempfile
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from linlens.core.sequences.presets import PRESETS

CONTEXT = 160
_ROOT = tempfile.TemporaryDirectory(prefix="linlens-models-")
_SIZES = {
    "vocab_size": 400,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.15,  # large enough for weights that are far from uniform
    "bos_token_id": 0,
    "eos_token_id": 0,
}
_GROUPED = {"num_key_value_heads": 2, "intermediate_size": 64}
_FAMILIES = {
    "gpt2": ("gpt2", {}),
    "gpt2-scaled-by-layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "llama": ("llama", _GROUPED),
    "mistral-windowed": ("mistral", {**_GROUPED, "sliding_window": 4}),
    "bert": ("bert", {"intermediate_size": 64}),
}


@cache
def tiny_model(family="gpt2"):
    """The folder of a two-layer, four-head model with a byte-level tokenizer."""
    from transformers import AutoConfig, AutoModelForCausalLM

    kind, options = _FAMILIES[family]
    folder = Path(_ROOT.name) / family
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **_SIZES, **options)).save_pretrained(
            folder
        )
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([*PRESETS.values(), *["to be or not to be"] * 20], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def finish(working):
    """The return value of a generator of progress."""
    while True:
        try:
            next(working)
        except StopIteration as end:
            return end.value
