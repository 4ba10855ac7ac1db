"""The definitions, token by token in fp64. Tests and timed runs are checked against these.

They share no code with the forms or the kernels, apart from φ.
"""

import torch
from torch import Tensor

from .features import FEATURE_MAPS
from .state import EPS, Scanned, State


def linear(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    feature_map: str = "elu",
    log_gate: Tensor | None = None,
    normalize: bool | None = None,
    state: State | None = None,
) -> Scanned:
    phi = FEATURE_MAPS[feature_map].function
    q, k, v = phi(q.double()), phi(k.double()), v.double()
    B, H, N, F = q.shape
    gate = q.new_ones(B, H, N, 1) if log_gate is None else log_gate.double().exp().reshape(B, H, N, -1)
    S = q.new_zeros(B, H, F, v.shape[-1]) if state is None else state.S.double()
    z = q.new_zeros(B, H, F) if state is None or state.z is None else state.z.double()
    numerators, denominators = [], []
    for q_t, k_t, v_t, gate_t in zip(*(x.unbind(2) for x in (q, k, v, gate)), strict=True):
        S = gate_t[..., None] * S + k_t[..., None] * v_t[..., None, :]
        z = gate_t * z + k_t
        numerators.append((q_t[..., None] * S).sum(-2))
        denominators.append((q_t * z).sum(-1, keepdim=True))
    out = torch.stack(numerators, dim=2)
    if normalize or (normalize is None and FEATURE_MAPS[feature_map].positive):
        out = out / torch.stack(denominators, dim=2).clamp(min=EPS)
    return out, State(S, z)


def delta(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_gate: Tensor | None = None, state: State | None = None
) -> Scanned:
    q, k = (torch.nn.functional.normalize(x.double(), dim=-1) * x.any(-1, keepdim=True) for x in (q, k))
    v, beta = v.double(), beta.double()
    gate = (torch.zeros_like(beta) if log_gate is None else log_gate.double()).exp().reshape(*beta.shape, -1)
    S = q.new_zeros(*q.shape[:2], q.shape[-1], v.shape[-1]) if state is None else state.S.double()
    out = []
    for q_t, k_t, v_t, beta_t, gate_t in zip(*(x.unbind(2) for x in (q, k, v, beta, gate)), strict=True):
        S = gate_t[..., None] * S
        missing = v_t - (k_t[..., None] * S).sum(-2)
        S = S + beta_t[..., None, None] * k_t[..., None] * missing[..., None, :]
        out.append((q_t[..., None] * S).sum(-2))
    return torch.stack(out, dim=2), State(S, None)


def relative_error(x: Tensor, reference: Tensor, floor: float = 0.0) -> float:
    """‖x − ref‖₂ / ‖ref‖₂. Where the reference vanishes, give a `floor` for the divisor."""
    x, reference = x.detach().double(), reference.detach().double().to(x.device)
    gap = (x - reference).norm().item()
    return gap / max(reference.norm().item(), floor, 1e-300)
