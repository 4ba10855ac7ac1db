"""The stack that a model's config.json describes. A family that is not listed is refused, never guessed."""

import json
from pathlib import Path
from typing import Any

from ...runs import InputError, first_line
from ...runs.textfile import read_text
from . import LINEAR_FAMILIES, NO_ATTENTION, family
from .loading import quiet
from .stack import MOST_LAYERS, Stack, parse

MOST_BYTES = 2**20
# A test holds each to the cache that transformers really keeps.
SOFTMAX_FAMILIES = (
    *("gpt2", "gpt_neox", "gpt_oss", "llama", "llama4", "mistral", "ministral3", "mixtral", "phi", "phi3"),
    *("gemma", "gemma2", "gemma3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "qwen3_vl", "olmo2", "olmo3"),
    *("granite", "granitemoe", "cohere2", "glm4", "glm4_moe", "smollm3", "starcoder2"),
)
LATENT_FAMILIES = ("deepseek_v2", "deepseek_v3", "kimi_linear")
_QWEN = (
    *("linear_num_value_heads", "linear_num_key_heads"),
    *("linear_key_head_dim", "linear_value_head_dim", "linear_conv_kernel_dim"),
)
# What each family calls a linear layer's heads, key_heads, dim, value_dim and conv.
_LINEAR = {
    **{name: _QWEN for name, mechanism in LINEAR_FAMILIES.items() if mechanism == "gated_deltanet"},
    "kimi_linear": (*["linear_num_heads"] * 2, *["linear_head_dim"] * 2, "linear_conv_kernel_dim"),
    "mamba2": ("num_heads", "n_groups", "state_size", "head_dim", "conv_kernel"),
    "granitemoehybrid": ("mamba_n_heads", "mamba_n_groups", "mamba_d_state", "mamba_d_head", "mamba_d_conv"),
    "nemotron_h": ("mamba_num_heads", "n_groups", "ssm_state_size", "mamba_head_dim", "conv_kernel"),
}
_WINDOWS = {"sliding_attention": "sliding_window", "chunked_attention": "attention_chunk_size"}
_SAME_AS = {"kimi_k2": "deepseek_v3"}
# These say nothing of the cache, and transformers would check them, or build a list as long as they ask.
_ROPE = ("rope_scaling", "rope_parameters")
_UNREAD = ("num_labels", "id2label", *_ROPE, "time_step_limit", "quantization_config")
_DEPTHS = ("num_hidden_layers", "n_layer", "hybrid_override_pattern", "layers_block_type")


def read_stack(path: str) -> tuple[str, Stack]:
    """The model's family, and its layers."""
    name = Path(path).name
    try:
        values = json.loads(read_text(path, MOST_BYTES).text)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {first_line(error)}") from None
    if not isinstance(values, dict) or not isinstance(values.get("model_type"), str):
        raise InputError(f"{name} is not a model's config.json: it has no model_type")
    if isinstance(values.get("text_config"), dict):  # a model that also sees images
        values = {"model_type": f"{values['model_type']}_text", **values["text_config"]}
    try:
        config = _completed(values)
        lines = (_line(config, kind) for kind in _kinds(config) if kind not in NO_ATTENTION)
        return family(config.model_type), parse("; ".join(lines))
    except Exception as error:  # transformers checks a config with errors of many classes
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"cannot size {name}: {cause}. Its layers can be typed instead") from None


def _completed(values: dict[str, Any]) -> Any:
    """Published files leave out what equals transformers' defaults, so its own class reads them."""
    from transformers import AutoConfig

    kind = str(values["model_type"])
    kind = _SAME_AS.get(kind, kind)
    if family(kind) not in (*SOFTMAX_FAMILIES, *LATENT_FAMILIES, *_LINEAR):
        raise InputError(f"what the layers of {kind[:40]!r} keep is not known")
    if not any(values.get(key) for key in _DEPTHS):
        raise InputError("it does not say how many layers there are")
    if values.get("per_layer_config") or values.get("kv_sharing_modes") or values.get("num_kv_shared_layers"):
        raise InputError("its layers share their caches, or have settings of their own")
    if any("layer" in key and isinstance(x, int | float) and x > MOST_LAYERS for key, x in values.items()):
        raise InputError(f"it has more than {MOST_LAYERS:,} layers")
    read = {key: x for key, x in values.items() if key not in (*_UNREAD, "model_type")}
    with quiet():
        return AutoConfig.for_model(kind, **read)


def _kinds(config: Any) -> list[str]:
    alike = "sliding_attention" if getattr(config, "sliding_window", None) else "full_attention"
    return getattr(config, "layer_types", None) or [alike] * config.num_hidden_layers


def _line(config: Any, kind: str) -> str:
    """One layer, as the user would type it. `parse` then checks every size."""
    name = family(config.model_type)
    if kind == "linear_attention" and name in _LINEAR:
        sizes = (getattr(config, key) for key in _LINEAR[name])
        return "1 linear heads={} key_heads={} dim={} value_dim={} conv={}".format(*sizes)
    if kind != "full_attention" and (kind not in _WINDOWS or name in LATENT_FAMILIES):
        raise InputError(f"what its {kind[:40]!r} layers keep is not known")
    heads = config.num_attention_heads
    if name in LATENT_FAMILIES:
        latent = config.kv_lora_rank + config.qk_rope_head_dim
        return f"1 latent heads={heads} dim={config.v_head_dim} latent={latent}"
    dim = getattr(config, "head_dim", None) or config.hidden_size // heads
    shape = f"heads={heads} kv_heads={getattr(config, 'num_key_value_heads', None) or heads} dim={dim}"
    if kind in _WINDOWS:
        return f"1 window {shape} window={getattr(config, _WINDOWS[kind])}"
    return f"1 full {shape}"
