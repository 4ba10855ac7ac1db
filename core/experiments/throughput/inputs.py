"""Random inputs of one length, and the right answer for their last tokens."""

import math
from functools import cached_property

import torch
from torch import Tensor

from ...attention import oracle
from ...mechanisms.rule import DEFINITION, Gates, Memory, Rule
from . import timing
from .plan import BETA, GAMMA, Shape

CHECKED = 96  # tokens; more than the kernel's usual chunk, so that a chunk's edge is among them


class Inputs:
    def __init__(self, shape: Shape, length: int) -> None:
        self.shape, self.length = shape, length
        self._generator = torch.Generator(shape.device).manual_seed(shape.seed)
        self.q, self.k, self.v = map(self._random, (shape.heads, shape.kv_heads, shape.kv_heads))
        self._token_gate = torch.nn.functional.logsigmoid(self._random(shape.kv_heads, 1)[..., 0].float() + 4)
        self._answers: dict[tuple[str, str], list[Tensor]] = {}
        self._states: dict[str, Memory] = {}

    def _random(self, heads: int, width: int | None = None) -> Tensor:
        s = self.shape
        size = (s.batch, heads, self.length, width or s.dim)
        return torch.randn(size, generator=self._generator, dtype=s.dtype, device=s.device)

    @cached_property
    def d_out(self) -> Tensor:
        """The gradient that arrives at the output in training."""
        return self._random(self.shape.heads)

    def copies(self, *tensors: Tensor, moved: int) -> list[tuple[Tensor, ...]]:
        """The tensors, and enough copies that calls which each move `moved` bytes never find them cached."""
        count = timing.copies_needed(moved, self.shape.device)
        return [tensors, *(tuple(x.clone() for x in tensors) for _ in range(count - 1))]

    def gates(self, m: Rule) -> Gates:
        log_gamma, beta = self._token_gate.new_tensor(math.log(GAMMA)), self.q.new_tensor(BETA)
        return m.taken(self.k, Gates(log_gamma, beta), Gates(self._token_gate, beta))

    def memory(self, m: Rule, tokens: int) -> Memory:
        """What it keeps of the first `tokens`, from a real prefill."""
        if m.name not in self._states:
            k, v = self.k[:, :, :tokens], self.v[:, :, :tokens]
            self._states[m.name] = m.write(k, v, self.gates(m).map(lambda x: x[:, :, :tokens]))
        return self._states[m.name]

    def error(self, m: Rule, job: str, got: tuple[Tensor, ...]) -> float:
        """The worst relative error in `got`: the output and, in training, the gradients of q, k and v."""
        if (m.name, job) not in self._answers:
            self._answers[m.name, job] = self._answer(m, job)
        errors = []
        for x, right in zip(got, self._answers[m.name, job], strict=True):
            # The last keys' gradients shrink as 1/N, and a subnormal number has no relative precision.
            floor = torch.finfo(x.dtype).tiny * math.sqrt(right.numel())
            errors.append(oracle.relative_error(x[-1:, -right.shape[1] :, -right.shape[2] :], right, floor))
        return max(errors) if all(map(math.isfinite, errors)) else math.inf

    def _answer(self, m: Rule, job: str) -> list[Tensor]:
        """In fp64, for the last tokens of the last group of heads, which depend on everything before them.

        Attention is causal, so their gradients depend on no other outputs and are exact too.
        """
        count = 1 if job == "decode" else min(CHECKED, self.length)
        group, tensors = self.shape.group, (self.q, self.k, self.v)
        k, v = (x[-1:, -1:, :-count].double() for x in tensors[1:])
        last = [x[-1:, -heads:, -count:].double() for x, heads in zip(tensors, (group, 1, 1), strict=True)]
        for x in last:
            x.requires_grad_(job == "train")
        gates = self.gates(m).map(lambda x: x[-1:, -1:].double())
        before, ending = gates.map(lambda x: x[:, :, :-count]), gates.map(lambda x: x[:, :, -count:])
        # By the definition, the earlier ones would take far longer than the run that is checked.
        quick = m.using(backend="torch", chunk=1024 if self.q.is_cuda else 128)
        memory, exact = quick.write(k, v, before), m.using(form=DEFINITION)
        outs = [exact.attend(q, last[1], last[2], ending, memory)[0] for q in last[0].split(1, dim=1)]
        out = torch.cat(outs, dim=1)
        if job != "train":
            return [out]
        return [out.detach(), *torch.autograd.grad(out, last, self.d_out[-1:, -group:, -count:].double())]
