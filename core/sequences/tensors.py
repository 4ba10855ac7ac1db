"""The user's own q, k and v: working out which axis is which."""

from pathlib import Path

import torch
from torch import Tensor

from ..mechanisms.rule import Gates
from ..runs import InputError, OptionName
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
    arrays = read_arrays(path)
    q, k, v = arrange([arrays[name] for name in "qkv"], layout)
    gates = Gates(_gate("log_gate", arrays, layout), _gate("beta", arrays, layout))

    def layer(i: int) -> Layer:
        own = [x[i : i + 1].to(device) for x in (q, k, v)]
        return Layer(own[0], own[1], own[2], gates.map(lambda x: x[i : i + 1].to(device)), mechanism=None)

    return keep(Sequence(key, list(map(layer, range(len(q))))))


def _gate(name: str, arrays: dict[str, Tensor], layout: str) -> Tensor | None:
    """`beta` or `log_gate` as [B, H, N], or [B, H, N, D]. In the file its axes are those of q or k."""
    if (x := arrays.get(name)) is None:
        return None
    shapes = [arrays["q"].shape, arrays["k"].shape]
    by_feature = name == "log_gate" and x.shape in shapes
    if not by_feature and x.shape not in [shape[:-1] for shape in shapes]:
        more = f" or {list(shapes[0])}" if name == "log_gate" else ""
        raise InputError(f"{name} must be {list(shapes[0][:-1])}{more} to match q, not {list(x.shape)}")
    return _heads_first(x, layout) if by_feature else _heads_first(x[..., None], layout)[..., 0]


def _heads_first(x: Tensor, layout: str) -> Tensor:
    return (x.transpose(-2, -3) if layout.endswith("nhd") else x)[(None,) * (4 - x.ndim)]


def arrange(arrays: list[Tensor], layout: str) -> list[Tensor]:
    """q, k and v as [B, H, N, D]."""
    q, k, v = arrays
    shapes = f"q is {list(q.shape)}, k is {list(k.shape)} and v is {list(v.shape)}"
    if not 2 <= q.ndim == k.ndim == v.ndim <= 4:
        raise InputError(f"the shapes must all be [N, D], [H, N, D] or [B, H, N, D], but {shapes}")
    if layout != "auto" and len(layout) != q.ndim:
        raise InputError(OptionName("layout"), f" {layout} has {len(layout)} axes, but {shapes}")
    if layout == "auto":
        _refuse_doubtful(q)
    q, k, v = (_heads_first(x, layout) for x in arrays)
    B, H, N, D = q.shape
    if (k.shape[0], *k.shape[2:]) != (B, N, D) or H % k.shape[1] or v.shape[:3] != k.shape[:3]:
        raise InputError(
            f"mismatched shapes: {shapes}; k must match q, or have a divisor of its heads, "
            "and v must match k in all but its width"
        )
    sizes = {"tokens": N, "heads": B * H, "numbers a vector": max(D, v.shape[3])}
    for (what, size), most in zip(sizes.items(), (MOST_TOKENS, MOST_HEADS, MOST_WIDTH), strict=True):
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
