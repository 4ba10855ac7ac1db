"""Settings of the induction test."""

from dataclasses import dataclass

from ...runs import InputError, OptionName, option
from ...sequences.limits import MOST_TOKENS
from ..model_options import ModelConfig, heads_option


@dataclass(frozen=True)
class InductionConfig(ModelConfig):
    heads: str = heads_option()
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
        if any(width % 2 for width in self.features):
            raise InputError(OptionName("features"), " must be even: half are softmax(xW), half softmax(−xW)")
        lines = len({"softmax", *self.mechanisms}) + self.fit * len(self.features)
        tokens = 2 * lines * sum(max(n, self.samples) for n in self.lengths)
        if tokens > 500_000:
            raise InputError(
                f"these lengths, samples and mechanisms need {tokens:,} tokens through the model; "
                "the limit is 500,000"
            )
