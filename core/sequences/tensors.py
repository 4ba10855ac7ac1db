"""The user's own q, k and v: working out which axis is which."""

from pathlib import Path

import torch
from torch import Tensor

from ..runs.errors import InputError
from .arrays import read_arrays
from .limits import MOST_TOKENS, MOST_WIDTH
from .sequence import Layer, Sequence, keep, recall

MOST_HEADS = 4096  # over all layers


def uploaded_tensors(path: Path, layout: str, device: torch.device) -> Sequence:
    """A first axis before the heads, be it batch or layer, is shown as layers."""
    stat = path.stat()
    key = path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, layout, device
    if known := recall(key):
        return known
    q, k, v = (x.to(device).split(1) for x in arrange(read_arrays(path), layout))
    return keep(Sequence(key, list(map(Layer, q, k, v))))


def arrange(arrays: list[Tensor], layout: str) -> list[Tensor]:
    """q, k and v as [B, H, N, D]."""
    q, k, v = arrays
    shapes = f"q is {list(q.shape)}, k is {list(k.shape)} and v is {list(v.shape)}"
    if not 2 <= q.ndim == k.ndim == v.ndim <= 4:
        raise InputError(f"the shapes must all be [N, D], [H, N, D] or [B, H, N, D], but {shapes}")
    if layout != "auto" and len(layout) != q.ndim:
        raise InputError(f"layout {layout} has {len(layout)} axes, but {shapes}")
    if layout == "auto":
        _refuse_doubtful(q)
    tokens_first = layout.endswith("nhd")
    q, k, v = ((x.transpose(-2, -3) if tokens_first else x)[(None,) * (4 - x.ndim)] for x in arrays)
    B, H, N, D = q.shape
    if (k.shape[0], *k.shape[2:]) != (B, N, D) or H % k.shape[1] or v.shape[:3] != k.shape[:3]:
        raise InputError(
            f"mismatched shapes: {shapes}; k must match q, or have a divisor of its heads, "
            "and v must match k in all but its width"
        )
    sizes = {
        "tokens": (N, MOST_TOKENS),
        "heads": (B * H, MOST_HEADS),
        "numbers a vector": (max(D, v.shape[3]), MOST_WIDTH),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise InputError(f"the file has {size:,} {what} and the limit is {most:,}: {shapes}")
    return [q, k, v]


def _refuse_doubtful(q: Tensor) -> None:
    """The documented order is heads before tokens. A shape that casts doubt on it needs a layout."""
    if q.ndim == 2:
        return
    first, second = q.shape[-3:-1]
    # Three axes have no settled order, so they need a clearer margin than [B, H, N, D] does.
    if first == 1 or (second >= 4 * first if q.ndim == 3 else second > first):
        return
    batch = "b" * (q.ndim == 4)
    raise InputError(
        f"the layout of {list(q.shape)} is ambiguous: set layout to {batch}hnd for {first:,} heads of "
        f"{second:,} tokens, or to {batch}nhd for {first:,} tokens of {second:,} heads"
    )
