"""Random inputs of one length, and the right answer for their last tokens."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from linlens.core import oracle, timing
from linlens.core.attend import attention, delta_attention
from linlens.core.experiments.throughput.plan import Shape
from linlens.core.mechanisms import Mechanism, equal_window
from linlens.core.softmax import softmax_weights
from linlens.core.state import State

CHECKED = 96  # tokens; more than the kernel's usual chunk, so that a chunk's edge is among them
GAMMA = 0.98
BETA = 0.5

Scan = Callable[..., tuple[Tensor, State]]


class Inputs:
    def __init__(self, shape: Shape, length: int) -> None:
        self.shape, self.length = shape, length
        self._generator = torch.Generator(shape.device).manual_seed(shape.seed)
        self.q, self.k, self.v = (self._random(shape.dim) for _ in range(3))
        self._token_gate = torch.nn.functional.logsigmoid(self._random(1)[..., 0].float() + 4)
        self._answers: dict[tuple[str, str], list[Tensor]] = {}
        self._states: dict[str, State] = {}

    def _random(self, width: int) -> Tensor:
        s = self.shape
        size = (s.batch, s.heads, self.length, width)
        return torch.randn(size, generator=self._generator, dtype=s.dtype, device=s.device)

    @cached_property
    def d_out(self) -> Tensor:
        """The gradient that arrives at the output in training."""
        return self._random(self.shape.dim)

    def copies(self, *tensors: Tensor, moved: int) -> list[tuple[Tensor, ...]]:
        """The tensors, and enough copies that calls which each move `moved` bytes never find them cached."""
        count = timing.copies_needed(moved, self.shape.device)
        return [tensors, *(tuple(x.clone() for x in tensors) for _ in range(count - 1))]

    def extras(self, m: Mechanism) -> dict[str, Tensor]:
        """The mechanism's further arguments, each [B, H, N]."""
        found = {}
        if m.gate == "token":
            found["log_gate"] = self._token_gate
        elif m.gate == "constant":
            found["log_gate"] = torch.full_like(self._token_gate, math.log(GAMMA))
        if m.rule == "delta":
            found["beta"] = torch.full_like(self._token_gate, BETA, dtype=self.shape.dtype)
        return found

    def state(self, m: Mechanism) -> State:
        """The state before the last token, from a real prefill."""
        if m.name not in self._states:
            earlier = {name: x[:, :, :-1] for name, x in self.extras(m).items()}
            self._states[m.name] = scan(m)(*(x[:, :, :-1] for x in (self.q, self.k, self.v)), **earlier)[1]
        return self._states[m.name]

    def error(self, m: Mechanism, job: str, got: tuple[Tensor, ...]) -> float:
        """The worst relative error in `got`: the output and, in training, the gradients of q, k and v."""
        if (m.name, job) not in self._answers:
            self._answers[m.name, job] = self._answer(m, job)
        errors = []
        for x, right in zip(got, self._answers[m.name, job], strict=True):
            # The last keys' gradients shrink as 1/N, and a subnormal number has no relative precision.
            floor = torch.finfo(x.dtype).tiny * math.sqrt(right.numel())
            errors.append(oracle.relative_error(x[-1:, -1:, -right.shape[2] :], right, floor))
        return max(errors) if all(map(math.isfinite, errors)) else math.inf

    def _answer(self, m: Mechanism, job: str) -> list[Tensor]:
        """In fp64, for the last tokens of the last head, which depend on everything before them.

        Attention is causal, so their gradients depend on no other outputs and are exact too.
        """
        count = 1 if job == "decode" else min(CHECKED, self.length)
        whole = [x[-1:, -1:].double() for x in (self.q, self.k, self.v)]
        earlier = [x[:, :, :-count] for x in whole]
        last = [x[:, :, -count:].clone().requires_grad_(job == "train") for x in whole]
        if m.rule == "softmax":
            out = _softmax_answer(m, earlier, last)
        else:
            extras = {name: x[-1:, -1:].double() for name, x in self.extras(m).items()}
            out = _recurrent_answer(m, earlier, last, extras)
        if job != "train":
            return [out]
        return [out.detach(), *torch.autograd.grad(out, last, self.d_out[-1:, -1:, -count:].double())]


def scan(m: Mechanism, **options: object) -> Scan:
    """The public call that runs a linear mechanism or the delta rule."""
    if m.rule == "delta":
        return partial(delta_attention, **options)  # type: ignore[arg-type]
    return partial(attention, feature_map=m.feature_map, **options)  # type: ignore[arg-type]


def definition(m: Mechanism) -> Scan:
    """The fp64 recurrence of the same."""
    return oracle.delta if m.rule == "delta" else partial(oracle.linear, feature_map=m.feature_map)


def _softmax_answer(m: Mechanism, earlier: list[Tensor], last: list[Tensor]) -> Tensor:
    q = last[0]
    k, v = (torch.cat(pair, dim=2) for pair in zip(earlier[1:], last[1:], strict=True))
    bias = None
    if m.windowed:
        position = torch.arange(k.shape[2], device=k.device)
        age = position[-q.shape[2] :, None] - position
        bias = k.new_zeros(age.shape).masked_fill(age >= equal_window(k.shape[3], v.shape[3]), -torch.inf)
    return softmax_weights(q, k, bias) @ v


def _recurrent_answer(
    m: Mechanism, earlier: list[Tensor], last: list[Tensor], extras: dict[str, Tensor]
) -> Tensor:
    cut, state = earlier[0].shape[2], None
    if cut:  # token by token this would take far longer than the run that it checks
        before = scan(m, backend="torch", chunk=1024 if last[0].is_cuda else 128)
        state = before(*earlier, **{name: x[:, :, :cut] for name, x in extras.items()})[1]
    return definition(m)(*last, state=state, **{name: x[:, :, cut:] for name, x in extras.items()})[0]
