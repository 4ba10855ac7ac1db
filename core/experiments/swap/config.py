"""Settings for swapping heads of a model on a text."""

from dataclasses import dataclass

from ...runs.options import option
from ...runs.textfile import check_charset
from ..model_options import TextConfig, checked_heads, heads_option
from ..options import beta_option, charset_option


@dataclass(frozen=True)
class SwapConfig(TextConfig):
    heads: str = heads_option()
    top: int = option(5, "How many next-token predictions to list", label="Predictions", low=1, high=20)
    beta: float = beta_option()
    charset: str | None = charset_option()

    def check(self) -> None:
        super().check()
        check_charset(self.charset)
        object.__setattr__(self, "heads", checked_heads(self.heads))
        self.check_one_input()
        self.check_text()
