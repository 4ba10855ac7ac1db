"""The public calls. docs/api.md describes every argument."""

import torch
from torch import Tensor

from ...kernels.common.call import Call, Pool
from . import checks, pooled, torch_backend
from .backend import pick_backend
from .features import FEATURE_MAPS
from .state import State


def linear_attention_chunked(q: Tensor, k: Tensor, v: Tensor, chunk: int = 128) -> Tensor:
    """The textbook call: causal, φ = elu + 1, normalised, no gate. Tensors are [B, H, N, D]."""
    return attention(q, k, v, chunk=chunk)[0]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    feature_map: str = "elu",
    log_gate: Tensor | None = None,
    normalize: bool | None = None,
    state: State | None = None,
    state_indices: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    form: str = "chunked",
    chunk: int | None = None,
    backend: str = "auto",
    scale: float = 1.0,
) -> tuple[Tensor, State]:
    """Causal linear attention: the output [B, H, N, Dv], and the state from which a later call can go on.

        S_t = diag(exp(g_t)) S_{t-1} + φ(k_t) v_tᵀ
        z_t = diag(exp(g_t)) z_{t-1} + φ(k_t)
        o_t = φ(q_t)ᵀ S_t / max(φ(q_t)ᵀ z_t, 1e-6)

    q and k are [B, H, N, D], v is [B, H, N, Dv], and `log_gate` is [B, H, N] or [B, H, N, F].
    `scale` multiplies φ(q). Any of q, k and v may have fewer heads, each of which serves a group.
    With `state_indices` [B], `state` is a pool: those slots are updated in place, and the pool is returned.
    """
    (q, k, v), state = _autocast(q, k, v), _given(state)
    B, H, N, D = checks.sequence(q, k, v, groups=True)
    checks.one_of("feature_map", feature_map, FEATURE_MAPS)
    normalize = checks.normalize(normalize, feature_map)
    F = FEATURE_MAPS[feature_map].width(D)
    checks.log_gate(log_gate, q, (B, H, N, F))
    if cu_seqlens is not None:
        cu_seqlens = checks.cu_seqlens(cu_seqlens, q)
        B = len(cu_seqlens) - 1
    # Other libraries keep no z without a normaliser.
    has_z = normalize or getattr(state, "z", None) is not None
    pool = _checked(state, state_indices, q, (B, H, F, v.shape[3]), has_z)

    S, z = state if state and not pool else (None, None)
    z = S.new_zeros(S.shape[:3]) if S is not None and z is None else z
    call = Call(
        q, k, v, gate=log_gate, S=S, z=z, bounds=cu_seqlens,
        phi=feature_map, normalize=normalize, chunk=chunk, scale=checks.scale(scale),
    )  # fmt: skip
    backend = pick_backend(q, F, form=form, chunk=chunk, backend=backend)
    if state and pool:
        return pooled.run(call, pool, backend, form, _run), state
    return _run(call, backend, form)


def attention_weights(
    q: Tensor,
    k: Tensor,
    *,
    feature_map: str = "elu",
    log_gate: Tensor | None = None,
    normalize: bool | None = None,
) -> Tensor:
    """The [B, H, N, N] matrix w with w @ v equal to `attention`'s output, in the dtype of q."""
    checks.sequence(q, k, k)
    checks.one_of("feature_map", feature_map, FEATURE_MAPS)
    checks.log_gate(log_gate, q, (*q.shape[:3], FEATURE_MAPS[feature_map].width(q.shape[3])))
    normalize = checks.normalize(normalize, feature_map)
    return torch_backend.weights(q, k, log_gate, feature_map, normalize).to(q.dtype)


def delta_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    *,
    log_gate: Tensor | None = None,
    state: State | None = None,
    state_indices: Tensor | None = None,
    form: str = "chunked",
    chunk: int | None = None,
    backend: str = "auto",
    scale: float = 1.0,
    cu_seqlens: Tensor | None = None,
    eps: float = 0.0,
) -> tuple[Tensor, State]:
    """The delta rule, which overwrites what a key held. q and k are scaled to unit length.

        A = diag(exp(g_t)) S_{t-1}        S_t = A + β_t k_t (v_t − Aᵀ k_t)ᵀ        o_t = S_tᵀ q_t

    `beta` is [B, H, N], and `log_gate` is [B, H, N] or [B, H, N, D]. `scale` multiplies the unit q.
    `eps` is added to the squared lengths of q and k, as models do.
    Any of q, k and v may have fewer heads, each of which serves a group.
    With `state_indices` [B], `state` is a pool: those slots are updated in place, and the pool is returned.
    """
    (q, k, v), state = _autocast(q, k, v), _given(state)
    B, H, N, D = checks.sequence(q, k, v, groups=True)
    checks.shaped("beta", beta, q, (B, H, N))
    checks.log_gate(log_gate, q, (B, H, N, D))
    if cu_seqlens is not None:
        cu_seqlens = checks.cu_seqlens(cu_seqlens, q)
        B = len(cu_seqlens) - 1
    pool = _checked(state, state_indices, q, (B, H, D, v.shape[3]), has_z=False)

    S = state.S if state and not pool else None
    scale, eps = checks.scale(scale), checks.between("eps", eps, 0, 1)
    call = Call(q, k, v, log_gate, beta, S, bounds=cu_seqlens, chunk=chunk, scale=scale, eps=eps)
    backend = pick_backend(q, D, form=form, chunk=chunk, backend=backend)
    if state and pool:
        return pooled.run(call, pool, backend, form, _run), state
    return _run(call, backend, form)


def _given(state: State | None) -> State | None:
    """Other libraries' first state is None, which a port hands on as `State(None, None)`."""
    return None if isinstance(state, State) and state.S is None and state.z is None else state


def _checked(
    state: State | None, indices: Tensor | None, q: Tensor, shape: tuple[int, int, int, int], has_z: bool
) -> Pool | None:
    """Checks the state, and returns it as a pool if it is one."""
    if indices is not None:
        return checks.pool(state, indices, q, shape, has_z)
    checks.state(state, q, shape, has_z)
    return None


def _run(x: Call, backend: str, form: str) -> tuple[Tensor, State]:
    if backend == "torch" or x.q.numel() == 0:
        return torch_backend.run(x, form)
    from . import triton_backend

    for t in (x.q, x.k, x.v, x.gate, x.beta, x.S, x.z):  # a generator would add a few percent to a short call
        if t is not None and t.requires_grad:
            return triton_backend.run(x, needs_grad=torch.is_grad_enabled())
    return triton_backend.run(x, needs_grad=False)


def _autocast(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Under autocast q, k and v take its dtype, as in PyTorch's attention. Gates and states do not."""
    kind = "cuda" if getattr(q, "is_cuda", False) else "cpu"
    if not torch.is_autocast_enabled(kind):
        return q, k, v
    for name, x in (("q", q), ("k", k), ("v", v)):
        checks.floating(name, x)
    dtype = torch.get_autocast_dtype(kind)
    q, k, v = (x if x.dtype == torch.float64 else x.to(dtype) for x in (q, k, v))
    return q, k, v
