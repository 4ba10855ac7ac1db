"""The public calls, and the only place that picks a backend. docs/api.md describes every argument."""

import os
from functools import cache, partial
from importlib.util import find_spec

import torch
from torch import Tensor

from linlens.core import checks, reference
from linlens.core.forms import FORMS
from linlens.core.state import State
from linlens.core.widths import FEATURE_WIDTH, KERNEL_CHUNKS, KERNEL_FEATURES

BACKENDS = ("auto", "triton", "torch")

_HAS_TRITON = find_spec("triton") is not None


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
    cu_seqlens: Tensor | None = None,
    form: str = "chunked",
    chunk: int | None = None,
    backend: str = "auto",
) -> tuple[Tensor, State]:
    """Causal linear attention: the output [B, H, N, Dv], and the state from which a later call can go on.

        S_t = diag(exp(g_t)) S_{t-1} + φ(k_t) v_tᵀ
        z_t = diag(exp(g_t)) z_{t-1} + φ(k_t)
        o_t = φ(q_t)ᵀ S_t / max(φ(q_t)ᵀ z_t, 1e-6)

    q and k are [B, H, N, D], v is [B, H, N, Dv], and `log_gate` is [B, H, N] or [B, H, N, F].
    """
    q, k, v = _autocast(q, k, v)
    checks.sequence(q, k, v)
    checks.one_of("feature_map", feature_map, FEATURE_WIDTH)
    normalize = checks.normalize(normalize, feature_map)
    B, H, _, D = q.shape
    F = FEATURE_WIDTH[feature_map](D)
    checks.log_gate(log_gate, q, F)
    if cu_seqlens is not None:
        cu_seqlens = checks.cu_seqlens(cu_seqlens, q)
        B = len(cu_seqlens) - 1
    checks.state(state, q, (B, H, F, v.shape[3]), has_z=True)

    if pick_backend(q, F, form=form, chunk=chunk, backend=backend) == "triton" and q.numel() > 0:
        import linlens.core.fused as fused

        needs_grad = _needs_grad(q, k, v, log_gate, *(state or ()))
        return fused.attention(
            q, k, v, log_gate, state, cu_seqlens, feature_map, normalize, chunk, needs_grad
        )
    attend = partial(
        reference.attention, feature_map=feature_map, normalize=normalize, form=form, chunk=chunk
    )
    if cu_seqlens is None:
        return attend(q, k, v, log_gate, state)
    return reference.packed(attend, cu_seqlens.tolist(), (q, k, v, log_gate), state)


def attention_weights(
    q: Tensor,
    k: Tensor,
    *,
    feature_map: str = "elu",
    log_gate: Tensor | None = None,
    normalize: bool | None = None,
) -> Tensor:
    """The [B, H, N, N] matrix w with w @ v equal to `attention`'s output, in the dtype of q."""
    checks.queries_and_keys(q, k)
    checks.one_of("feature_map", feature_map, FEATURE_WIDTH)
    checks.log_gate(log_gate, q, FEATURE_WIDTH[feature_map](q.shape[3]))
    return reference.weights(q, k, log_gate, feature_map, checks.normalize(normalize, feature_map)).to(
        q.dtype
    )


def delta_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    *,
    log_gate: Tensor | None = None,
    state: State | None = None,
    form: str = "chunked",
    chunk: int | None = None,
    backend: str = "auto",
) -> tuple[Tensor, State]:
    """The delta rule, which overwrites what a key held. q and k are scaled to unit length.

        A = exp(g_t) S_{t-1}        S_t = A + β_t k_t (v_t − Aᵀ k_t)ᵀ        o_t = S_tᵀ q_t

    `beta` and `log_gate` are [B, H, N].
    """
    q, k, v = _autocast(q, k, v)
    checks.sequence(q, k, v)
    B, H, N, D = q.shape
    checks.shaped("beta", beta, q, (B, H, N))
    checks.log_gate(log_gate, q, None)
    checks.state(state, q, (B, H, D, v.shape[3]), has_z=False)

    needs_grad = _needs_grad(q, k, v, beta, log_gate, *(state or ()))
    chosen = pick_backend(q, D, form=form, chunk=chunk, backend=backend, delta=True, needs_grad=needs_grad)
    if chosen == "triton" and q.numel() > 0:
        import linlens.core.fused as fused

        return fused.delta_attention(q, k, v, beta, log_gate, state, chunk)
    return reference.delta_attention(q, k, v, beta, log_gate, state, form, chunk)


def pick_backend(
    q: Tensor,
    F: int,
    *,
    form: str = "chunked",
    chunk: int | None = None,
    backend: str = "auto",
    delta: bool = False,
    needs_grad: bool = False,
) -> str:
    """The backend, "triton" or "torch", that a call with queries like `q` and F features runs on."""
    checks.one_of("form", form, FORMS)
    checks.one_of("backend", backend, BACKENDS)
    checks.chunk(chunk)
    if backend == "torch" or (backend == "auto" and not q.is_cuda):
        return "torch"
    obstacle = _obstacle(q, F, form, chunk, delta and needs_grad)
    if obstacle and backend == "triton":
        raise ValueError(f"backend='triton' cannot run this call: {obstacle}")
    return "torch" if obstacle else "triton"


def _obstacle(q: Tensor, F: int, form: str, chunk: int | None, trains_delta: bool) -> str | None:
    """Why the kernels cannot take a call, if they cannot."""
    if not _HAS_TRITON:
        return "Triton is not installed (it exists for Linux only)"
    if q.is_cuda:
        capability = torch.cuda.get_device_capability if torch.compiler.is_compiling() else _capability
        if torch.version.hip or capability(q.device) < _oldest_gpu(q.dtype):
            return f"{q.dtype} needs an NVIDIA GPU of compute capability {_oldest_gpu(q.dtype)} or later"
    elif not q.is_cpu or os.environ.get("TRITON_INTERPRET") != "1":
        return f"q is on {q.device}; the kernels need a CUDA GPU, or the CPU with TRITON_INTERPRET=1"
    if form != "chunked":
        return f"the kernels implement form='chunked', not {form!r}"
    if q.dtype == torch.float64:
        return "q is float64, and the kernels take bfloat16, float16 or float32"
    if F > KERNEL_FEATURES:
        return f"the feature map makes {F} features, and the kernels take up to {KERNEL_FEATURES}"
    if chunk is not None and chunk not in KERNEL_CHUNKS:
        return f"chunk must be one of {KERNEL_CHUNKS}, not {chunk}"
    if trains_delta:
        return "an input needs gradients, and the delta rule's kernel has no backward pass"
    if torch.autograd.forward_ad._current_level >= 0:
        return "the kernels have no forward-mode derivative"
    return None


@cache
def _capability(device: torch.device) -> tuple[int, int]:
    return torch.cuda.get_device_capability(device)


def _oldest_gpu(dtype: torch.dtype) -> tuple[int, int]:
    return (8, 0) if dtype == torch.bfloat16 else (7, 5)


def _needs_grad(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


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
