"""fla-core (flash-linear-attention) doing the textbook job at its best, to be timed beside ours.

It gets its own layout, [B, N, H, D], and a compiled φ. Its `normalize=True` converts half precision to fp32,
so the normaliser comes from a second, narrow call on values of ones, and a compiled division follows.

It tunes itself at the first call for each B, H, D and dtype, which can take minutes, and keeps the outcome in
Triton's cache on disk. A new length is free.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import metadata, util
from typing import Any

import torch
from torch import Tensor

from ....kernels.common.plans import WARP_GROUP, miscompiles_narrow_tiles
from ...attention.state import EPS

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
_ONES = 16  # columns; a single one would misalign the rows
_TUNING_ROWS = 2**19  # B × H × N: enough to fill a GPU


def version() -> str | None:
    """None where fla-core is not installed."""
    if util.find_spec("fla") is None:
        return None
    try:
        return metadata.version("fla-core")
    except metadata.PackageNotFoundError:
        return "unknown"


def native(x: Tensor) -> Tensor:
    """A copy of x [B, H, N, D] in fla's layout. Make it outside the timed region."""
    return x.detach().transpose(1, 2).contiguous()


def candidates(length: int) -> dict[str, Attend]:
    """fla's ops by name, each from native q, k and v to a native output. Time all and keep the best."""
    from fla.ops.linear_attn import chunk_linear_attn, fused_chunk_linear_attn

    ops: dict[str, Attend] = {"chunk": partial(_attend, chunk_linear_attn, _safe_ones)}
    if length > 32:  # below this the fused op shrinks its chunk, and would tune itself again
        ops["fused chunk"] = partial(_attend, fused_chunk_linear_attn, lambda k: _ONES)
    return ops


@cache
def tune(B: int, H: int, D: int, dtype: torch.dtype, device: torch.device, train: bool) -> None:
    """Make fla's first call a long one. On a short one it would choose among launch times, and at random."""
    length = max(64, _TUNING_ROWS // (B * H) // 64 * 64)
    inputs = [torch.ones(B, length, H, D, dtype=dtype, device=device, requires_grad=train) for _ in "qkv"]
    for attend in candidates(length).values():
        # The timed call meets any failure again, and reports it. Each width and dtype compiles its own φ.
        with suppress(Exception), torch._dynamo.config.patch(recompile_limit=256):
            out = attend(*inputs)
            if train:
                torch.autograd.grad(out, inputs, out.detach())


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, fullgraph=True)


def _safe_ones(k: Tensor) -> int:
    """The chunk op's gradient of narrow values is miscompiled (see WARP_GROUP), and its fault is fatal."""
    miscompiled = k.requires_grad and k.dtype == torch.bfloat16 and miscompiles_narrow_tiles(k.get_device())
    return min(k.shape[3], WARP_GROUP) if miscompiled else _ONES


def _attend(
    op: Callable[..., tuple[Tensor, object]],
    columns: Callable[[Tensor], int],
    q: Tensor,
    k: Tensor,
    v: Tensor,
) -> Tensor:
    q, k = (x.view(q.shape) for x in compiled(_elu)(_rows(q), _rows(k)))
    if v.dtype == torch.float16:  # the sums would overflow, so here the conversion is needed
        return op(q, k, v, scale=1.0, normalize=True)[0]
    sums = op(q, k, v, scale=1.0, normalize=False)[0]
    weights = op(q, k, v.new_ones(*v.shape[:3], columns(k)), scale=1.0, normalize=False)[0]
    return compiled(_divided)(_rows(sums), _rows(weights)).view(v.shape)


def _rows(x: Tensor) -> Tensor:
    """x as a matrix. Only its row count is dynamic: with the width known, the compiler vectorises loads."""
    x = torch.ops.aten._unsafe_view(x, (-1, x.shape[-1]))  # a plain view recompiles when its base changes
    torch._dynamo.maybe_mark_dynamic(x, 0)
    torch._dynamo.mark_static(x, 1)
    return x


def _divided(sums: Tensor, weights: Tensor) -> Tensor:
    return (sums.float() / weights[:, :1].float().clamp(min=EPS)).to(sums.dtype)


def _elu(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    elu = torch.nn.functional.elu
    return (elu(q.float()) + 1).to(q.dtype), (elu(k.float()) + 1).to(k.dtype)
