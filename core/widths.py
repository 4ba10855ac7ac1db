"""Sizes that settings are checked against. Kept free of torch, so that a refusal need not wait for it."""

from collections.abc import Callable

FEATURE_WIDTH: dict[str, Callable[[int], int]] = {
    "elu": lambda D: D,
    "relu": lambda D: D,
    "identity": lambda D: D,
    "taylor": lambda D: (D + 1) * (D + 2) // 2,
    "dpfp": lambda D: 2 * D,
}

KERNEL_CHUNKS = (16, 32, 64, 128)
KERNEL_FEATURES = 256  # beyond this the state no longer fits a program's registers
