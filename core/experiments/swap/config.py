"""Settings for swapping heads of a model on a text."""

from dataclasses import dataclass

from ...runs import option
from ..model_options import TextConfig, check_text, heads_option


@dataclass(frozen=True)
class SwapConfig(TextConfig):
    heads: str = heads_option()
    top: int = option(5, "How many next-token predictions to list", label="Predictions", low=1, high=20)

    def check(self) -> None:
        super().check()
        self.check_one_input()
        check_text(self.text)
