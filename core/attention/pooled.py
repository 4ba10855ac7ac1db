"""Calls whose states are slots of a pool, which they update in place. Nothing here waits for a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...kernels.common.call import Call, Pool
from . import checks
from .state import Scanned


def run(x: Call, pool: Pool, backend: str, form: str, attend: Callable[[Call, str, str], Scanned]) -> Tensor:
    """The output. A step takes the decode kernel; all else is `attend` between a gather and a scatter."""
    checks.no_gradients(x, pool)
    if backend == "triton" and x.q.shape[2] == 1 and x.bounds is None and x.q.numel():
        from . import triton_backend

        return triton_backend.step(x, pool)

    slots = pool.indices.clamp(0, pool.S.shape[0] - 1).long()
    live = slots == pool.indices
    S, z = pool.S[slots], None if pool.z is None else pool.z[slots]
    z = S.new_zeros(S.shape[:3]) if z is None and x.beta is None else z
    # In torch 2.11, what `_replace` makes cannot leave a compiled graph.
    out, after = attend(Call(*x._replace(S=S, z=z)), backend, form)
    for kept, old, new in ((pool.S, S, after.S), (pool.z, z, after.z)):
        if kept is not None and old is not None and new is not None and slots.numel():
            _scatter(kept, slots, live, old, new)
    if x.bounds is None:
        return out.masked_fill_(~live[:, None, None, None], 0)
    tokens, ends = torch.arange(out.shape[2], device=out.device), x.bounds[1:-1].to(out.device).contiguous()
    return out.masked_fill_(~live[torch.bucketize(tokens, ends, right=True), None], 0)


def _scatter(kept: Tensor, slots: Tensor, live: Tensor, old: Tensor, new: Tensor) -> None:
    """Dropping the padding rows would need their number on the host. So they repeat a live row's write.

    If no row is live, one slot is given the bits that it has.
    """
    rows = torch.arange(live.shape[0], device=live.device).where(live, live.int().argmax())
    kept.index_put_((slots[rows],), new[rows].where(live.any(), old[:1]))
