"""The way in for a decode step that updates a pool of states in place."""

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from .common.call import Call, Pool
from .common.decode import decode_in_place
from .common.replay import replayed


def step(x: Call, pool: Pool) -> Tensor:
    """The output for one token. `x` has no state of its own."""
    if x.traced:
        return _step_op(x.q, x.k, x.v, x.gate, x.beta, *pool, x.phi, x.normalize, x.scale, x.eps)
    # Autograd cannot see a kernel's writes, and must refuse a backward pass that saved the old states.
    increment_version((pool.S,) if pool.z is None else (pool.S, pool.z))
    return replayed(decode_in_place, x, pool)[0]


@torch.library.custom_op("linlens::decode_in_place", mutates_args=("S", "z"))
def _step_op(
    q: Tensor, k: Tensor, v: Tensor, gate: Tensor | None, beta: Tensor | None,
    S: Tensor, z: Tensor | None, indices: Tensor, phi: str, normalize: bool, scale: float, eps: float,
) -> Tensor:  # fmt: skip
    x = Call(q, k, v, gate, beta, phi=phi, normalize=normalize, scale=scale, eps=eps)
    return replayed(decode_in_place, x, Pool(S, z, indices))[0]


_step_op.register_fake(lambda q, k, v, *_: Call(q, k, v).empty_output())
