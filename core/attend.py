"""The public calls, and the only place that picks a backend."""

from functools import partial

from torch import Tensor

from linlens.core import checks, reference
from linlens.core.forms import FORMS
from linlens.core.state import State
from linlens.core.widths import FEATURE_WIDTH

BACKENDS = ("auto", "triton", "torch")


def linear_attention_chunked(q: Tensor, k: Tensor, v: Tensor, chunk: int = 128) -> Tensor:
    """The textbook call: causal, φ = elu + 1, normalised, no gate."""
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
    pick_backend(q, F, form=form, chunk=chunk, backend=backend)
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
    checks.sequence(q, k, v)
    B, H, N, D = q.shape
    checks.shaped("beta", beta, q, (B, H, N))
    checks.log_gate(log_gate, q, None)
    checks.state(state, q, (B, H, D, v.shape[3]), has_z=False)
    pick_backend(q, D, form=form, chunk=chunk, backend=backend)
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
    if backend == "triton":
        raise ValueError("backend='triton' cannot run here: the kernels need a CUDA GPU")
    return "torch"
