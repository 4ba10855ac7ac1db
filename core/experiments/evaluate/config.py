"""Settings for scoring twins."""

from dataclasses import dataclass

from ...runs import Config, option
from ..model_options import own_option, twins_option
from ..options import charset_option, device_option, path_option, seed_option


@dataclass(frozen=True)
class EvaluateConfig(Config):
    texts: str | None = path_option("Also score the held-out part of this folder of text")
    mechanisms: tuple[str, ...] = twins_option()
    own: tuple[str, ...] | None = own_option()
    trials: int = option(48, "Questions of each kind, at each length", low=1, high=1024)
    charset: str | None = charset_option()
    seed: int = seed_option()
    device: str = device_option()
