"""How many features each map makes. Kept free of torch, so that settings can be checked before it loads."""

from collections.abc import Callable

FEATURE_WIDTH: dict[str, Callable[[int], int]] = {
    "elu": lambda D: D,
    "relu": lambda D: D,
    "identity": lambda D: D,
    "taylor": lambda D: (D + 1) * (D + 2) // 2,
    "dpfp": lambda D: 2 * D,
}
