"""Settings of the experiments on attention weights: sharpness, swap and induction."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from linlens.core.config import Config, option
from linlens.core.errors import InputError
from linlens.core.mechanisms import MECHANISMS
from linlens.core.sequences.heads import ALL, INDUCTION, spans, within
from linlens.core.sequences.presets import PRESETS

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
SOURCES = ("auto", "needle", "random", "text", "file")
MEASURES = ("effective_keys", "top_weight", "divergence", "induction", "output_error")
LAYOUTS = ("auto", "hnd", "nhd", "bhnd", "bnhd")
MOST_TOKENS = 8192
MOST_WIDTH = 256
MOST_CHARACTERS = 100_000
MOST_SCALE = 16.0


def offered_models() -> tuple[str, ...]:
    """The models that a page lets its visitors load: LINLENS_MODELS, comma-separated, or `MODELS`."""
    listed = (name.strip() for name in os.environ.get("LINLENS_MODELS", "").split(","))
    return tuple(dict.fromkeys(filter(None, listed))) or MODELS


@dataclass(frozen=True)
class _ModelConfig(Config):
    model: str = option(MODELS[0], "A causal language model: its name on the Hub, or a folder", high=1000)
    mechanisms: tuple[str, ...] = option(
        ("softmax", "elu"), "The mechanisms to compare", choices=tuple(MECHANISMS)
    )
    gamma: float = option(
        0.98, "The share of the state a gate keeps at each token", label="Gate γ", low=0, high=1
    )
    window: int | None = option(
        None,
        "Tokens in the sliding window; empty gives it the bytes of a linear state",
        low=1,
        high=MOST_TOKENS,
    )
    seed: int = option(0, "Seeds every random draw", low=0, high=2**31 - 1)
    device: str = option("auto", "Where to compute", choices=("auto", "cpu", "cuda"))

    def check(self) -> None:
        if not self.model.strip():
            raise InputError(f"model is empty; name one, such as {MODELS[0]}")


@dataclass(frozen=True)
class _TextConfig(_ModelConfig):
    text: str = option(PRESETS["fact"], "Your own text, to run through the model", high=MOST_CHARACTERS)
    file: str | None = option(
        None, "A text file; for sharpness also q, k and v as .npz or .safetensors", local=True
    )
    truncate: bool = option(
        False, "Keep the start of a text that is longer than the model's context", label="Cut to the context"
    )
    preset: str | None = option(None, "A ready-made text, in place of your own", choices=tuple(PRESETS))

    def check(self) -> None:
        super().check()
        if self.preset is not None:
            if self.text != _TextConfig.text:
                raise InputError("give text or preset, not both")
            # A preset is only a way to fill in the text, which can then be edited.
            object.__setattr__(self, "text", PRESETS[self.preset])
            object.__setattr__(self, "preset", None)

    def check_one_input(self) -> None:
        if self.file and (self.preset or self.text != _TextConfig.text):
            raise InputError("give text or file, not both")

    def check_text(self) -> None:
        if not self.text.strip():
            raise InputError("the text is empty; type a few words")


@dataclass(frozen=True)
class SharpnessConfig(_TextConfig):
    source: str = option(
        "auto",
        "Where q, k and v come from; auto follows file, text, preset or model, and is otherwise needle",
        label="Sequence",
        choices=SOURCES,
    )
    layout: str = option(
        "auto", "The axes of uploaded tensors: batch or layer, heads, n tokens, d width", choices=LAYOUTS
    )
    length: int = option(64, "Tokens in a synthetic sequence", low=2, high=4096)
    dim: int = option(64, "The width of synthetic queries and keys", label="Width", low=1, high=MOST_WIDTH)
    depth: float = option(
        0.25, "Where the needle lies, from first (0) to last (1)", label="Needle depth", low=0, high=1
    )
    layer: int | None = option(None, "Empty finds the layer that recalls", low=0, high=4095)
    head: int | None = option(
        None, "Empty opens the head that recalls a text, or else head 0", low=0, high=4095
    )
    query: int | None = option(
        None, "The token that looks back; empty is the last", low=0, high=MOST_TOKENS - 1
    )
    scale: float = option(1.0, "Multiplies q and k, and so the scores by its square", low=0, high=MOST_SCALE)
    hide_first: bool = option(
        False, "Leave out token 0, where trained heads park spare weight", label="Hide the first token"
    )
    measure: str = option(
        "effective_keys", "What the overview of heads shows", label="Overview shows", choices=MEASURES
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        # Naming a text or a model picks the text source even when the value is the default one.
        config = super().parse(values)
        if "source" not in values and {"text", "model"} & set(values) and config.source == "needle":
            return super().parse({**values, "source": "text"})
        return config

    def check(self) -> None:
        if self.source == "auto":
            self.check_one_input()
            own = self.preset is not None or (self.text, self.model) != (SharpnessConfig.text, MODELS[0])
            object.__setattr__(self, "source", "file" if self.file else "text" if own else "needle")
        super().check()
        if self.source == "text":
            self.check_text()
        if self.source == "file" and self.file is None:
            raise InputError("source is file, but no file was given")
        if self.source in ("needle", "random"):
            within("query", self.query or 0, self.length)


_HEADS_HELP = (
    f"{INDUCTION} (the six that copy best), {ALL}, or a list such as '3.10, 4, 0-2' of heads and layers"
)


def _check_heads(config: "SwapConfig | InductionConfig") -> None:
    object.__setattr__(config, "heads", config.heads.strip().lower())
    if config.heads not in (ALL, INDUCTION):
        spans(config.heads)


@dataclass(frozen=True)
class SwapConfig(_TextConfig):
    heads: str = option(INDUCTION, _HEADS_HELP, label="Heads to swap", high=500)
    top: int = option(5, "How many next-token predictions to list", label="Predictions", low=1, high=20)

    def check(self) -> None:
        super().check()
        _check_heads(self)
        self.check_one_input()
        self.check_text()


@dataclass(frozen=True)
class InductionConfig(_ModelConfig):
    heads: str = option(INDUCTION, _HEADS_HELP, label="Heads to swap", high=500)
    lengths: tuple[int, ...] = option(
        (8, 32, 128, 384), "Tokens in the sequence that is read twice", low=2, high=MOST_TOKENS // 4, most=12
    )
    samples: int = option(384, "Predictions scored for each point, at least", low=16, high=8192)
    fit: bool = option(True, "Also fit a feature map to the swapped heads", label="Fit a feature map")
    features: tuple[int, ...] = option(
        (32, 128), "Widths of the fitted maps; even numbers", label="Fitted features", low=2, high=256, most=4
    )
    steps: int = option(300, "Fitting steps for each layer", label="Fitting steps", low=1, high=3000)

    def check(self) -> None:
        super().check()
        _check_heads(self)
        if any(width % 2 for width in self.features):
            raise InputError("features must be even: half are softmax(xW) and half softmax(−xW)")
        lines = len({"softmax", *self.mechanisms}) + self.fit * len(self.features)
        tokens = 2 * lines * sum(max(n, self.samples) for n in self.lengths)
        if tokens > 500_000:
            raise InputError(
                f"these lengths, samples and mechanisms need {tokens:,} tokens through the model; "
                "the limit is 500,000"
            )
