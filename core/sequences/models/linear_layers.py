"""A model's linear layers: one adapter for each rule.

Such a layer calls a function of its family's module with its q, k, v and gates. We wrap that function, once.
An adapter takes the same arguments, as [B, N, H, …], and `attend`, which gives a `Layer`'s output.
"""

import sys
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...mechanisms.rule import Gates, Rule
from ...mechanisms.table import MECHANISMS
from ..sequence import Layer
from . import LINEAR_FAMILIES
from .handover import watcher

Attend = Callable[[Layer], Tensor]
Run = Callable[..., Any]


@dataclass(frozen=True)
class DeltaLayer(Layer):
    """Models divide q and k by √(|x|² + 1e-6), which leaves them a little short of unit length.

    A key of length c writes what the unit key would with β·c² and v / c. The output is also divided by √D.
    """

    def weights(self, rule: Rule) -> Tensor:
        if not self.has(rule):
            return super().weights(rule)
        return self._unit().weights(rule) * _length(self.q) * self.dim**-0.5 / _length(self.k).mT

    def attend(self, rule: Rule) -> Tensor:
        if not self.has(rule):
            return super().attend(rule)
        unit = replace(self._unit(), v=self.v / _length(self.k))
        return unit.attend(rule) * _length(self.q) * self.dim**-0.5

    def _unit(self) -> Layer:
        assert self.gates.beta is not None
        gates = self.gates._replace(beta=self.gates.beta * _length(self.k)[..., 0] ** 2)
        return Layer(self.q, self.k, self.v, gates, self.mechanism)


def _length(x: Tensor) -> Tensor:
    squared = x.square().sum(-1, keepdim=True)
    return (squared / (squared + 1e-6)).sqrt().clamp(min=1e-10)


def delta(attend: Attend, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, **_: Any) -> Tensor:
    """Gated DeltaNet, or with a gate on each feature Kimi Delta Attention."""
    q, k, v, g, beta = (x.transpose(1, 2) for x in (q, k, v, g, beta))
    mechanism = MECHANISMS["kda" if g.ndim == 4 else "gated_deltanet"]
    return attend(DeltaLayer(q, k, v, Gates(g, beta), mechanism)).transpose(1, 2)


def mamba2(attend: Attend, x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, **given: Any) -> Tensor:
    """Linear attention with q = C, k = Δ·B, v = x and the gate Δ·A. The skip D·x passes it by.

    The step Δ says how strongly a token is written, so it goes with the key, where the weights show it.
    """
    step = softplus(dt + given["dt_bias"]).clamp(*given["dt_limit"])
    k = step[..., None] * B.repeat_interleave(x.shape[2] // B.shape[2], 2)
    q, k, v, g = (each.transpose(1, 2) for each in (C, k, x, step * A))
    out = attend(Layer(q, k, v, Gates(g), MECHANISMS["selective"]))
    return out.transpose(1, 2) + given["D"][:, None] * x


def _delta_in_steps(step: Run, *tensors: Tensor, **options: Any) -> Any:
    return step(*tensors, **{"initial_state": None, "output_final_state": False, **options})


def _mamba2_in_steps(step: Run, *tensors: Tensor, **given: Any) -> Tensor:
    """Its step has no limits on Δ, so it is handed Δ ready made. All is spread over each head's width."""
    x, dt, A, B, C = tensors
    dt = softplus(dt + given["dt_bias"]).clamp(*given["dt_limit"])[..., None].expand_as(x)
    state = x.new_zeros(len(x), *x.shape[2:], B.shape[3])
    A, D = A[:, None, None].expand(state.shape[1:]), given["D"][:, None].expand(x.shape[2:])
    tokens = zip(*(each.unbind(1) for each in (x, dt, B, C)), strict=True)
    return torch.stack([step(state, x, dt, A, B, C, D) for x, dt, B, C in tokens], 1)


def _delta_mildly(run: Run, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, **given: Any) -> Any:
    return run(q, k, v, g.clamp(min=-1), beta, **given)


def _mamba2_mildly(run: Run, x: Tensor, dt: Tensor, A: Tensor, *BC: Tensor, **given: Any) -> Any:
    return run(x, dt.minimum(-given["dt_bias"]), A.clamp(min=-1), *BC, **given)


class _Code(NamedTuple):
    chunked: str  # the family's function for a sequence
    recurrent: str  # and the one for decoding
    adapter: Callable[..., Tensor]
    in_steps: Run  # runs the second on the arguments of the first
    mildly: Run  # runs either with gates that forget little


_DELTA = (delta, _delta_in_steps, _delta_mildly)
_MAMBA2 = (mamba2, _mamba2_in_steps, _mamba2_mildly)
_CODE = {
    "gated_deltanet": _Code("torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule", *_DELTA),
    "kda": _Code("chunk_kimi_delta_attention", "recurrent_kimi_delta_attention", *_DELTA),
    "selective": _Code("mamba2_chunk_scan", "mamba2_selective_state_update", *_MAMBA2),
}


@dataclass(frozen=True)
class _Wrapped:
    own: Run  # PyTorch code, or fla's or mamba_ssm's kernel where those are installed
    module: ModuleType
    code: _Code

    def __call__(self, *tensors: Tensor, **options: Any) -> Any:
        if (watching := watcher.get()) is None:
            return self.own(*tensors, **options)
        recurrent = partial(self.code.in_steps, getattr(self.module, self.code.recurrent))
        if watching.attend is None:
            return recurrent(*tensors, **options)
        ours = self.code.adapter(watching.attend, *tensors, **options).contiguous()
        paired = self.code.adapter is delta  # with the final state, which is not asked for
        if watching.compare:
            # The chunked code subtracts sums of gates, so with strong gates it strays by rounding alone.
            # The recurrent code is the measure, then, and the chunked code is held to it on mild gates.
            runs = (recurrent, partial(self.code.mildly, self.own), partial(self.code.mildly, recurrent))
            found = (Context().run(each, *tensors, **options) for each in runs)
            own, *mild = (each[0] if paired else each for each in found)
            watching.compare(ours, own)
            watching.compare(*mild)
        return (ours, None) if paired else ours


def connect(net: Any) -> None:
    """Families are told by the net's parts, so a wrapper that adds images changes nothing."""
    for module in {type(part).__module__ for part in net.modules()}:
        if mechanism := LINEAR_FAMILIES.get(module.rpartition(".modeling_")[2]):
            code, loaded = _CODE[mechanism], sys.modules[module]
            if not isinstance(own := getattr(loaded, code.chunked), _Wrapped):
                setattr(loaded, code.chunked, _Wrapped(own, loaded, code))


def taps(net: Any) -> int:
    """The tokens that the short convolution before each linear layer spans."""
    convolutions = [part for part in net.get_decoder().modules() if isinstance(part, torch.nn.Conv1d)]
    return max((part.kernel_size[0] for part in convolutions), default=1)
