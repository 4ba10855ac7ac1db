"""The options and limits that the Memory experiments share."""

from typing import Any

from linlens.core.config import option
from linlens.core.errors import InputError
from linlens.core.mechanisms import MECHANISMS

CPU_WORK, GPU_WORK = 3e12, 3e14  # floating-point operations: about two minutes of two cores, or of a GPU
MOST_STATE = 2**21  # numbers in one state

_DEVICES = ("auto", "cpu", "cuda")
_STATES = tuple(name for name, each in MECHANISMS.items() if each.rule != "softmax")


def mechanisms_option(default: tuple[str, ...] | None, help: str = "The mechanisms to compare") -> Any:
    return option(default, help, choices=tuple(MECHANISMS))


def gamma_option(default: float | None) -> Any:
    return option(
        default, "The share of the state that a gate keeps at each pair", label="Gate γ", low=0, high=1
    )


def window_of_option() -> Any:
    about = "The sliding window gets as many bytes as the state of this mechanism"
    return option("identity", about, label="Window as large as", choices=_STATES)


def seed_option() -> Any:
    return option(0, "Seeds every random draw", low=0, high=2**31 - 1)


def device_option() -> Any:
    return option("auto", "Where to run; auto takes a CUDA GPU if there is one", choices=_DEVICES)


def check_states(mechanisms: tuple[str, ...], dim: int) -> None:
    for name in mechanisms:
        if (size := MECHANISMS[name].features(dim) * dim) > MOST_STATE:
            raise InputError(
                f"the state of {name} at width {dim} has {size:,} numbers; the limit is {MOST_STATE:,}"
            )


def token_work(name: str, dim: int) -> int:
    """Roughly the operations it takes to write or read one pair."""
    mechanism = MECHANISMS[name]
    return 16 * dim * (dim + 64) if mechanism.rule == "delta" else 2 * mechanism.features(dim) * (dim + 128)
