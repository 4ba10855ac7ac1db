"""Refusals of bad arguments to the public calls. Each message names the argument."""

import math
from collections.abc import Collection
from itertools import pairwise
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ...kernels.common.call import Call, Pool
from .features import FEATURE_MAPS
from .state import State, working_dtype

_FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
_sound_bounds = WeakIdKeyDictionary()  # each cu_seqlens that passed, with its version and N


def one_of(name: str, value: Any, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}")


def floating(name: str, x: Any, q: Tensor | None = None) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.dtype not in _FLOATS:
        raise TypeError(f"{name} must be bfloat16, float16, float32 or float64, not {x.dtype}")
    if q is not None and x.device != q.device:
        raise ValueError(f"{name} is on {x.device}, but q is on {q.device}")


def sequence(q: Any, k: Any, v: Any, groups: bool = False) -> tuple[int, int, int, int]:
    """With `groups`, the numbers of heads may differ. Returns B, the state's heads, N and D."""
    floating("q", q)
    floating("k", k, q)
    floating("v", v, q)
    shape, keys, values = q.shape, k.shape, v.shape
    if len(shape) != 4 or shape[3] == 0:
        raise ValueError(f"q must be [B, H, N, D] with D ≥ 1, not {list(shape)}")
    if not q.dtype == k.dtype == v.dtype:
        name, x = ("v", v) if k.dtype == q.dtype else ("k", k)
        raise TypeError(f"{name} is {x.dtype}, but q is {q.dtype}")
    if shape == keys == values:
        return shape
    B, Hq, N, D = shape
    Hk, Hv = (keys[1], values[1]) if groups and len(keys) == len(values) == 4 else (Hq, Hq)
    if keys != (B, Hk, N, D):
        but = " but for its heads" if Hk != Hq else ""
        raise ValueError(f"k must have the shape of q{but}, {[B, Hk, N, D]}, not {list(keys)}")
    if values[:-1] != (B, Hv, N) or values[3] == 0:
        raise ValueError(f"v must be [{B}, {Hv}, {N}, Dv] with Dv ≥ 1 to match q, not {list(values)}")
    H = max(Hk, Hv)
    if not Hq == Hk == Hv and (not min(Hq, Hk, Hv) or H % min(Hk, Hv) or max(Hq, H) % min(Hq, H)):
        raise ValueError(
            f"q, k and v have {Hq}, {Hk} and {Hv} heads, which make no groups: of k and v one count must "
            "divide the other, and likewise of q and the larger of those"
        )
    return B, H, N, D


def scale(x: Any) -> float:
    if type(x) is not float and (isinstance(x, bool) or not isinstance(x, Real)):
        raise TypeError(f"scale must be a number, not {type(x).__name__}")
    if not -math.inf < float(x) < math.inf:
        raise ValueError(f"scale must be finite, not {x}")
    return float(x)


def between(name: str, x: Any, low: float, high: float) -> float:
    if type(x) is not float and (isinstance(x, bool) or not isinstance(x, Real)):
        raise TypeError(f"{name} must be a number, not {type(x).__name__}")
    if not low <= float(x) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {x}")
    return float(x)


def attention_mask(mask: Any, x: Tensor) -> Tensor:
    """`mask` as booleans beside x [B, N, …]."""
    if not isinstance(mask, Tensor):
        raise TypeError(f"attention_mask must be a torch.Tensor, not {type(mask).__name__}")
    if mask.shape != x.shape[:2]:
        raise ValueError(
            f"attention_mask must be {list(x.shape[:2])}, for these tokens alone, not {list(mask.shape)}"
        )
    if mask.is_floating_point() and not torch.compiler.is_compiling() and ((mask != 0) & (mask != 1)).any():
        raise ValueError(
            "attention_mask must be 1 for a token and 0 for padding, and not a bias on the scores"
        )
    return mask.to(x.device, torch.bool)


def transformed() -> bool:
    """Whether the call is inside vmap, grad or another transform of torch.func."""
    return torch._C._are_functorch_transforms_active()


def shaped(name: str, x: Any, q: Tensor, *shapes: tuple[int, ...]) -> None:
    floating(name, x, q)
    if x.shape not in shapes:
        raise ValueError(f"{name} must be {' or '.join(str(list(s)) for s in shapes)}, not {list(x.shape)}")


def log_gate(g: Any, q: Tensor, by_feature: tuple[int, ...]) -> None:
    if g is None:
        return
    shaped("log_gate", g, q, by_feature[:3], by_feature)
    # Reading values off a GPU would stall every call, so only CPU gates are inspected.
    if g.is_cpu and not torch.compiler.is_compiling() and not transformed() and not (g <= 0).all():
        raise ValueError("log_gate is a logarithm, so it must be ≤ 0 and not NaN; pass gate.log()")


def state(given: Any, q: Tensor, shape: tuple[int, int, int, int], has_z: bool) -> None:
    if given is None:
        return
    if not isinstance(given, State):
        raise TypeError(f"state must be a linlens.State from an earlier call, not {type(given).__name__}")
    shaped("state.S", given.S, q, shape)
    if has_z != (given.z is not None):
        raise ValueError("state.z must be a tensor under a normaliser, and None for the delta rule")
    if has_z:
        shaped("state.z", given.z, q, shape[:3])


def pool(given: Any, indices: Any, q: Tensor, shape: tuple[int, int, int, int], has_z: bool) -> Pool:
    """`shape` is that of the slots that `indices` picks."""
    if not isinstance(given, State):
        raise TypeError(
            f"state_indices needs state to be a pool, a linlens.State, not {type(given).__name__}"
        )
    floating("state.S", given.S)
    if given.S.ndim != 4 or given.S.shape[0] == 0:
        wanted = ", ".join(map(str, shape[1:]))
        raise ValueError(f"state.S must be [slots, {wanted}] with slots ≥ 1, not {list(given.S.shape)}")
    slots, dtype = given.S.shape[0], working_dtype(q)
    state(given, q, (slots, *shape[1:]), has_z)
    for name, x in (("state.S", given.S), ("state.z", given.z)):
        if x is None:
            continue
        if x.dtype != dtype:
            raise TypeError(f"{name} is updated in place, so for {q.dtype} it must be {dtype}, not {x.dtype}")
        if 0 in x.stride() and any(n > 1 and step == 0 for n, step in zip(x.shape, x.stride(), strict=True)):
            raise ValueError(f"{name} is updated in place, so it cannot be an expanded tensor; clone it")
    return Pool(given.S, given.z, _state_indices(indices, q, shape[0], slots))


def _state_indices(indices: Any, q: Tensor, sequences: int, slots: int) -> Tensor:
    """`indices` as a tensor beside q. Values on the host are checked too, except while a graph is traced."""
    listed = isinstance(indices, list | tuple) and all(type(x) is int for x in indices)
    if listed:
        indices = torch.tensor(indices, dtype=torch.int64, device="cpu")
    if not isinstance(indices, Tensor) or indices.dtype not in (torch.int32, torch.int64):
        raise TypeError("state_indices must be an int32 or int64 tensor, or a list of ints")
    if not listed and indices.device != q.device:
        raise ValueError(f"state_indices is on {indices.device}, but q is on {q.device}")
    if indices.shape != (sequences,):
        raise ValueError(
            f"state_indices must be [{sequences}], one for each sequence, not {list(indices.shape)}"
        )
    if transformed():
        raise ValueError("state_indices does not work under torch.func transforms such as vmap and grad")
    if indices.is_cpu and not torch.compiler.is_compiling():
        picked = sorted(x for x in indices.tolist() if x >= 0)
        if picked and picked[-1] >= slots:
            raise ValueError(f"state_indices picks slot {picked[-1]}, but the pool's last is {slots - 1}")
        if twice := [a for a, b in pairwise(picked) if a == b]:
            raise ValueError(f"state_indices picks slot {twice[0]} more than once")
    return indices.to(q.device) if listed else indices


def no_gradients(x: Call, pool: Pool) -> None:
    if not torch.is_grad_enabled():
        return
    names = "q", "k", "v", "log_gate", "beta", "state.S", "state.z"
    for name, t in zip(names, (x.q, x.k, x.v, x.gate, x.beta, pool.S, pool.z), strict=True):
        if t is not None and t.requires_grad:
            raise ValueError(
                f"{name} requires a gradient, and an update by state_indices has none; use torch.no_grad()"
            )


def count(name: str, size: Any) -> None:
    if not isinstance(size, int) or isinstance(size, bool):
        raise TypeError(f"{name} must be an int, not {type(size).__name__}")
    if size < 1:
        raise ValueError(f"{name} must be at least 1, not {size}")


def normalize(asked: Any, feature_map: str) -> bool:
    """Whether to normalise, with None resolved."""
    positive = FEATURE_MAPS[feature_map].positive
    if asked is None:
        return positive
    if not isinstance(asked, bool):
        raise TypeError(f"normalize must be True, False or None, not {asked!r}")
    if asked and not positive:
        raise ValueError(f"normalize=True needs positive features, and feature_map={feature_map!r} is signed")
    return asked


def cu_seqlens(bounds: Any, q: Tensor) -> Tensor:
    """`bounds` as a tensor. Its values are checked too, except while a graph is traced or captured."""
    if isinstance(bounds, list | tuple) and all(type(x) is int for x in bounds):
        bounds = torch.tensor(bounds, dtype=torch.int64)
    if not isinstance(bounds, Tensor) or bounds.dtype not in (torch.int32, torch.int64):
        raise TypeError("cu_seqlens must be an int32 or int64 tensor, or a list of ints")
    if bounds.ndim != 1 or len(bounds) < 2:
        raise ValueError(f"cu_seqlens must be [sequences + 1], not {list(bounds.shape)}")
    if q.shape[0] != 1:
        raise ValueError(f"cu_seqlens needs the sequences packed into B = 1, not B = {q.shape[0]}")
    if torch.compiler.is_compiling() or (q.is_cuda and torch.cuda.is_current_stream_capturing()):
        return bounds
    # Reading a GPU's tensor waits for it, so one that every layer is given is read only when it has changed.
    seen = (bounds._version, q.shape[2]) if bounds.is_cuda and not bounds.is_inference() else None
    if seen is None or _sound_bounds.get(bounds) != seen:
        values = bounds.tolist()
        if values[0] != 0 or values[-1] != q.shape[2] or any(a > b for a, b in pairwise(values)):
            raise ValueError(f"cu_seqlens must rise from 0 to N = {q.shape[2]} and never fall")
        _sound_bounds[bounds] = seen
    return bounds
