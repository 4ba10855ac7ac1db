"""The options of the experiments that run a language model, or the twins."""

import os
from dataclasses import dataclass
from typing import Any

from ..mechanisms.table import HYBRID
from ..runs import Config, InputError, OptionName, option
from ..sequences import twins
from ..sequences.heads import ALL, INDUCTION, checked_heads
from ..sequences.limits import MOST_CHARACTERS, MOST_TOKENS
from ..sequences.presets import PRESETS
from . import options

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
HYBRID_MODEL, HYBRID_DOWNLOAD = "Qwen/Qwen3.5-0.8B", "1.8 GB"  # its weights and its tokenizer


def offered_models() -> tuple[str, ...]:
    """The models that a page lets its visitors load: LINLENS_MODELS, comma-separated, or ours."""
    listed = (name.strip() for name in os.environ.get("LINLENS_MODELS", "").split(","))
    return tuple(dict.fromkeys(filter(None, listed))) or (*MODELS, HYBRID_MODEL)


@dataclass(frozen=True)
class ModelConfig(Config):
    model: str = option(MODELS[0], "A causal language model: its name on the Hub, or a folder", high=1000)
    mechanisms: tuple[str, ...] = options.mechanisms_option(("softmax", "elu"))
    gamma: float = options.gamma_option(0.98)
    beta: float = options.beta_option()
    window: int | None = option(
        None,
        "Tokens in the sliding window; empty gives it the bytes of a linear state",
        low=1,
        high=MOST_TOKENS,
    )
    seed: int = options.seed_option()
    device: str = options.device_option()

    def check(self) -> None:
        if not self.model.strip():
            raise InputError(OptionName("model"), f" is empty; name one, such as {MODELS[0]}")


@dataclass(frozen=True)
class TextConfig(ModelConfig):
    text: str = option(PRESETS["fact"], "Your own text, to run through the model", high=MOST_CHARACTERS)
    file: str | None = options.path_option(
        "A text file; for sharpness also .npz or .safetensors with q, k, v and optionally beta and log_gate",
        label="Text, or .npz or .safetensors with q, k, v and optionally beta, log_gate",
    )
    charset: str | None = options.charset_option()
    truncate: bool = option(
        False, "Keep the start of a text that is longer than the model's context", label="Cut to the context"
    )
    preset: str | None = option(None, "A ready-made text, in place of your own", choices=tuple(PRESETS))

    def check(self) -> None:
        super().check()
        if self.preset is not None:
            if self.text != TextConfig.text:
                raise InputError("give text or preset, not both")
            # A preset is only a way to fill in the text, which can then be edited.
            self.settle(text=PRESETS[self.preset], preset=None)

    def check_one_input(self) -> None:
        if self.file and (self.preset or self.text != TextConfig.text):
            raise InputError("give text or file, not both")


def check_text(text: str) -> None:
    if not text.strip():
        raise InputError("the text is empty; type a few words")


def heads_option() -> Any:
    about = f"{INDUCTION} (the six that copy best), {ALL}, or heads and layers such as '3.10, 4, 0-2'"
    return option(INDUCTION, about, label="Heads to swap", high=500, checked=checked_heads)


def twins_option() -> Any:
    return option(twins.TWINS, "The shipped twins to run", label="Twins", choices=twins.TWINS)


def own_option() -> Any:
    return options.path_option("Folders from linlens pretrain or sweep, to run beside them", most=16)


def telling_twins(config: object) -> tuple[str, ...]:
    return "softmax", "elu", "gated_deltanet", HYBRID, "identity"


def uses_model(config: Config) -> bool:
    """Whether it may fetch one. A file may hold tensors, but until it is opened it counts as text."""
    model = getattr(config, "model", None)
    if model in (None, *twins.MODELS) or (model == twins.ALL and not isinstance(config, ModelConfig)):
        return False
    return getattr(config, "source", "") not in ("needle", "random")
