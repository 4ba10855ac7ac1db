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
_EXPERTS = {"num_local_experts": 2, "head_dim": 16}
_QWEN_EXPERTS = {"num_experts": 4, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16}
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
}
_FAMILIES = {
    "gpt2": ("gpt2", {}),
    "gpt2-scaled-by-layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "llama": ("llama", _GROUPED),
    "mistral-windowed": ("mistral", {**_GROUPED, "sliding_window": 4}),
    "mistral-long-window": ("mistral", {**_GROUPED, "sliding_window": 100}),
    "llama4-chunked": (
        "llama4_text",
        {**_GROUPED, **_EXPERTS, "attention_chunk_size": 8, "intermediate_size_mlp": 64},
    ),
    "llama4-long-chunks": (
        "llama4_text",
        {**_GROUPED, **_EXPERTS, "attention_chunk_size": 100, "intermediate_size_mlp": 64},
    ),
    "qwen2_moe": (
        "qwen2_moe",
        {**_GROUPED, **_QWEN_EXPERTS, "use_sliding_window": True, "sliding_window": 8},
    ),
    "phimoe": ("phimoe", {**_GROUPED, **_EXPERTS, "sliding_window": 8}),
    "diffllama": ("diffllama", _GROUPED),
    "inkling": ("inkling_text", _GROUPED),
    "doge": ("doge", _GROUPED),
    "gpt_neo": ("gpt_neo", {"attention_types": [[["global"], 2]]}),
    "mpt": ("mpt", {}),
    "falcon-alibi": ("falcon", {"alibi": True}),
    "gemma3": ("gemma3", {}),
    "bert": ("bert", {"intermediate_size": 64}),
}


@cache
def tiny_model(family="gpt2"):
    """The folder of a two-layer, four-head model with a byte-level tokenizer."""
    from transformers import AutoConfig, AutoModelForCausalLM

    kind, options = _FAMILIES[family]
    options = _SIZES | options
    if kind == "gemma3":
        options = {
            "text_config": options | _GROUPED | {"head_dim": 16},
            "vision_config": _VISION,
            "mm_tokens_per_image": 4,
        }
    folder = Path(_ROOT.name) / family
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **options)).save_pretrained(folder)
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
