"""The options and limits that experiments share."""

from collections.abc import Iterable
from typing import Any

from ..mechanisms.rule import Rule
from ..mechanisms.table import MECHANISMS, with_state
from ..runs import InputError, MechanismName, OptionName, option
from ..runs.textfile import check_charset

CPU_WORK, GPU_WORK = 3e12, 3e14  # floating-point operations: about two minutes of two cores, or of a GPU
MOST_STATE = 2**21  # numbers in one state
# Linear layers to softmax layers, and the layers after which that comes round again.
PATTERNS = {"linear": 0, "1:1": 2, "3:1": 4, "7:1": 8}


def mechanisms_option(default: tuple[str, ...] | None, help: str = "The mechanisms to compare") -> Any:
    return option(default, help, choices=MECHANISMS)


def gamma_option(default: float | None) -> Any:
    about = "The part of the state that a gate keeps at each token"
    return option(default, about, label="Gate γ", low=0, high=1)


def window_of_option() -> Any:
    about = "The sliding window gets as many bytes as the state of this mechanism"
    return option("identity", about, label="Give the window the memory of", choices=with_state)


def seed_option() -> Any:
    return option(0, "Seeds every random draw", low=0, high=2**31 - 1)


def device_option() -> Any:
    about = "Where to run; auto takes a CUDA GPU if there is one"
    return option("auto", about, choices=("auto", "cpu", "cuda"))


def check_states(mechanisms: tuple[str, ...], dim: int) -> None:
    for name in mechanisms:
        if (size := MECHANISMS[name].features(dim) * dim) > MOST_STATE:
            cause = f" at d = {dim} has {size:,} numbers; the limit is {MOST_STATE:,}"
            raise InputError("the state of ", MechanismName(name), cause)


def check_groups(heads: int, kv_heads: int) -> None:
    if heads % kv_heads:
        cause = f" ({heads}) must be a multiple of "
        raise InputError(OptionName("heads"), cause, OptionName("kv_heads"), f" ({kv_heads})")


def dim_option(default: int, low: int, high: int) -> Any:
    about = "The size d of one head's queries, keys and values; the plain state is d × d"
    return option(default, about, label="Head dimension d", low=low, high=high)


def beta_option() -> Any:
    about = "How much of what a key held the delta rule replaces; at 1, all of it"
    return option(1.0, about, label="Delta rule β", low=0, high=2)


def beta_used(mechanisms: Iterable[str], beta: float | str) -> dict[str, Any]:
    """For a result's provenance, from where every figure prints it."""
    return {"beta": beta} if any(MECHANISMS[name].beta for name in mechanisms) else {}


def rules(config: Any, window: int | None) -> dict[str, Rule]:
    """Those of its `mechanisms` that are in the table, with its γ and β."""
    names = [name for name in config.mechanisms if name in MECHANISMS]
    return {x: MECHANISMS[x].using(gamma=config.gamma, beta=config.beta, window=window) for x in names}


def path_option(help: str, **more: Any) -> Any:
    return option(None, help, high=4096, local=True, **more)


def charset_option() -> Any:
    about = "The file's encoding, such as cp1250; empty detects it"
    return option(None, about, label="File encoding", high=40, checked=check_charset)
