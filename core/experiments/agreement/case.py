"""One mechanism on one input, in one form, against its definition in fp64."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ...attention.oracle import relative_error
from ...mechanisms.rule import DEFINITION, Memory
from ...mechanisms.table import MECHANISMS
from ...runs import Row, brief
from ...runs.units import significant
from ..throughput.inputs import Inputs
from ..throughput.plan import Line, Shape
from .config import AgreementConfig

HEADS = 2
_MOST_SPANS = 64  # of tokens, in the error along the sequence


class Case:
    """One mechanism's input and its right answer. It is drawn on the CPU, so every device gets the same."""

    def __init__(self, config: AgreementConfig, name: str, device: torch.device) -> None:
        self.config, self.mechanism = config, MECHANISMS[name]
        dtype = getattr(torch, config.dtype)
        self.shape = Shape(1, HEADS, config.dim, dtype, device, config.seed)
        inputs = Inputs(Shape(1, HEADS, config.dim, dtype, torch.device("cpu"), config.seed), config.length)
        qkv, gates = (inputs.q, inputs.k, inputs.v), inputs.gates(self.mechanism)
        q, k, v = (x.double() for x in qkv)
        self.right = self.mechanism.using(form=DEFINITION).attend(q, k, v, gates.map(Tensor.double))
        q, k, v = (x.to(device) for x in qkv)
        self.given = q, k, v, gates.map(lambda x: x.to(device))

    def row(self, form: str, backend: str) -> Row:
        line = Line("prefill", self.mechanism, backend, form, self.config.chunk)
        row = partial(blank_row, self.mechanism.name, form)
        # The kernel halves a chunk that does not fit. That would spoil a timing, but not this check.
        if reason := replace(line, chunk=None if backend == "triton" else line.chunk).obstacle(self.shape):
            return row(backend, "skipped", reason)
        try:
            out, state = line.rule.attend(*self.given)
            errors = self._errors(out.cpu(), state)
        except Exception as error:
            return row(backend, "failed", brief(error))
        if not math.isfinite(errors["error"] + errors["state_error"]):
            return row(backend, "failed", "the output or the state is not finite")
        interpreted = backend == "triton" and not out.is_cuda
        return row(line.rule.backend_for(self.given[1]), "ok") | errors | {"interpreted": interpreted}

    def _errors(self, out: Tensor, state: Memory) -> Row:
        right, right_state = self.right
        span = math.ceil(self.config.length / _MOST_SPANS)
        spans = zip(out.split(span, dim=2), right.split(span, dim=2), strict=True)
        states = (relative_error(x, y) for x, y in zip(state, right_state, strict=True) if torch.is_tensor(y))
        return {
            "error": significant(relative_error(out, right), 3),
            "state_error": significant(max(states), 3),
            "along": {"span": span, "errors": [significant(relative_error(*pair), 3) for pair in spans]},
        }


def blank_row(mechanism: str, form: str, backend: str, status: str, reason: str | None = None) -> Row:
    blank = {"interpreted": False, "error": None, "state_error": None, "along": None}
    way = {"mechanism": mechanism, "form": form, "backend": backend}
    return {**way, "status": status, "reason": reason, **blank}
