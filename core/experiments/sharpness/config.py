"""Settings for looking at attention weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...mechanisms.table import MECHANISMS, NATIVE
from ...runs import InputError, option
from ...sequences import twins
from ...sequences.heads import within
from ...sequences.limits import MOST_TOKENS, MOST_WIDTH
from ..model_options import MODELS, TextConfig, check_text
from ..options import dim_option

SOURCES = ("auto", "needle", "random", "text", "file")
MEASURES = ("effective_keys", "top_weight", "divergence", "induction", "output_error")
LAYOUTS = ("auto", "hnd", "nhd", "bhnd", "bnhd")
MOST_SCALE = 16.0


@dataclass(frozen=True)
class SharpnessConfig(TextConfig):
    mechanisms: tuple[str, ...] = option(
        TextConfig.mechanisms,
        f"The mechanisms to compare; {NATIVE} is what each layer was trained with, "
        "and takes the default's place in a model with linear or windowed layers",
        choices=lambda: dict.fromkeys((*MECHANISMS, NATIVE)),
    )
    source: str = option(
        "auto",
        "Where q, k and v come from; auto follows file, text, preset or model, and is otherwise needle",
        label="Sequence",
        choices=SOURCES,
    )
    layout: str = option(
        "auto", "The axes of uploaded tensors: batch or layer, heads, n tokens, d dimension", choices=LAYOUTS
    )
    length: int = option(64, "Tokens in a synthetic sequence", low=2, high=4096)
    dim: int = dim_option(64, 1, MOST_WIDTH)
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
        if values.get("model") in twins.MODELS:
            values = {"mechanisms": [NATIVE], **values}
        # Naming a text or a model picks the text source even when the value is the default one.
        config = super().parse(values)
        if "source" not in values and {"text", "model"} & set(values) and config.source == "needle":
            return super().parse({**values, "source": "text"})
        return config

    def check(self) -> None:
        if self.source == "auto":
            self.check_one_input()
            own = self.preset is not None or (self.text, self.model) != (SharpnessConfig.text, MODELS[0])
            self.settle(source="file" if self.file else "text" if own else "needle")
        super().check()
        if self.source == "text":
            check_text(self.text)
        else:
            self.forget("text")
        if self.source == "file" and self.file is None:
            raise InputError("source is file, but no file was given")
        if self.source in ("needle", "random"):
            within("query", self.query or 0, self.length)
