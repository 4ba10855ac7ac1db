"""What any rule must do, tried in fp64 on a short random sequence. A failure says what to look at."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...attention.oracle import relative_error
from ...mechanisms.rule import Gates, Memory, Rule
from ...mechanisms.table import MECHANISMS
from ...runs import Row, brief
from ..throughput.plan import BETA, GAMMA
from .config import AgreementConfig

_TOKENS, _CUT = 24, 11
_SAME = 1e-5  # allows for a small constant in a denominator, or one that was rounded to fp32
_NUDGE, _SLOPE = 1e-6, 1e-4  # of the finite differences, and how far those may lie from the gradient


class Tokens(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    gates: Gates

    def map(self, change: Callable[[Tensor], Tensor]) -> "Tokens":
        return Tokens(change(self.q), change(self.k), change(self.v), self.gates.map(change))

    def out(self, rule: Rule, memory: Memory = None) -> Tensor:
        return rule.attend(*self, memory)[0]


def _random(rule: Rule, length: int, dim: int, seed: int) -> Tokens:
    source = torch.Generator().manual_seed(seed)
    q, k, v = torch.randn(3, 2, 2, length, dim, generator=source, dtype=torch.float64)
    return Tokens(q, k, v, rule.gates(k))


def _differ(a: Tensor, b: Tensor) -> bool:
    return not relative_error(a, b) <= _SAME


def _finite(rule: Rule, config: AgreementConfig) -> str | None:
    given = _random(rule, config.length, config.dim, config.seed).map(Tensor.float)
    if (whole := given.out(rule).isfinite().all(3).flatten(0, 1).all(0)).all():
        return None
    if (first := int((~whole).nonzero()[0])) == 0:
        return "the first output is not finite. Look for a division by 0, as by the empty state, or for -inf"
    return (
        f"the output is not finite from token {first + 1}. If the state grows at each step, look at whether "
        "k is scaled to unit length, and whether all that multiplies S is at most 1"
    )


def _causal(rule: Rule, x: Tokens) -> str | None:
    if _differ(x.out(rule), x.out(rule)):
        return "one input gives different outputs. Look for random numbers, or for anything kept outside S"
    other = x.map(lambda t: torch.cat([t[:, :, :_CUT], t[:, :, _CUT:].roll(1, 1)], 2))
    if _differ(other.out(rule)[:, :, :_CUT], x.out(rule)[:, :, :_CUT]):
        return (
            "an output changes when later tokens do. Look at whether a score of -inf gets a weight of 0, "
            "and whether each row is worked out alone, along the last axis"
        )
    return None


def _separate(rule: Rule, x: Tokens) -> str | None:
    if _differ(x.map(lambda t: t[1:, 1:]).out(rule), x.out(rule)[1:, 1:]):
        return (
            "one head's output depends on other heads or sequences. Look for a sum, mean or norm without "
            "its axis, or with one that counts from the front, as F.normalize does unless given dim=-1"
        )
    return None


def _resumed(rule: Rule, x: Tokens) -> str | None:
    first, rest, whole = x.map(lambda t: t[:, :, :_CUT]), x.map(lambda t: t[:, :, _CUT:]), x.out(rule)
    memory = rule.write(first.k, first.v, first.gates)
    again = [rule.read(first.q[:, :, -1:], memory), rest.out(rule, memory)]
    if _differ(torch.cat(again, 2), whole[:, :, _CUT - 1 :]):
        return (
            "going on from a saved memory gives other outputs than one call. Look for anything that depends "
            "on the number of tokens or on a row's place, or that is kept outside S"
        )
    return None


def _gradients(rule: Rule, x: Tokens) -> str | None:
    """Along one random direction in each input."""
    source = torch.Generator().manual_seed(0)
    names, inputs = ["q", "k", "v", *(each.name for each in rule.numbers)], [x.q, x.k, x.v, *x.gates.numbers]
    inputs[3:] = [each.clamp(0.01, 0.99) for each in inputs[3:]]
    weight = torch.randn(x.v.shape, generator=source, dtype=torch.float64)

    def total(q: Tensor, k: Tensor, v: Tensor, *numbers: Tensor) -> Tensor:
        return (rule.attend(q, k, v, x.gates._replace(numbers=numbers))[0] * weight).sum()

    with torch.enable_grad():
        leaves = [each.clone().requires_grad_() for each in inputs]
        gradients = torch.autograd.grad(total(*leaves), leaves, materialize_grads=True)
    for i, (name, gradient) in enumerate(zip(names, gradients, strict=True)):
        its = f"the gradient of {name}"
        if not gradient.isfinite().all():
            return f"{its} is not finite. Look for a root or norm of 0, or a product with -inf"
        way = torch.randn(gradient.shape, generator=source, dtype=torch.float64)
        ahead, behind = (total(*inputs[:i], inputs[i] + h * way, *inputs[i + 1 :]) for h in (_NUDGE, -_NUDGE))
        slope = (ahead - behind) / (2 * _NUDGE)
        if not (slope - (gradient * way).sum()).abs() <= _SLOPE * (gradient.norm() + slope.abs()) + 1e-6:
            return f"{its} is not the output's slope. Look for detach(), no_grad, item(), numpy() or float()"
    return None


def _equal(rule: Rule, x: Tokens, other: Rule) -> tuple[bool, str]:
    """The other's γ and β may be any of this rule's own numbers, or else the usual ones."""
    own, ours = [each.value for each in rule.numbers], x.out(rule)
    gammas, betas = [*own * bool(other.gate), GAMMA], [*own * bool(other.beta), BETA, 1.0]
    tried = {at: other.using(gamma=at[0], beta=at[1]) for at in product(gammas, betas)}
    outs = {at: x._replace(gates=each.gates(x.k)).out(each) for at, each in tried.items()}
    for (gamma, beta), theirs in outs.items():
        if not _differ(ours, theirs):
            at = [f"γ = {gamma:g}"] * bool(other.gate) + [f"β = {beta:g}"] * bool(other.beta)
            return True, f"at {' and '.join(at)}" * bool(at)
    if any(not _differ(*(normalize(t, dim=-1) for t in (ours, theirs))) for theirs in outs.values()):
        return False, "the outputs point the same way, but have other lengths. Look at how q is scaled"
    if all(_differ(ours[:, :, 0], theirs[:, :, 0]) for theirs in outs.values()):
        look = "Look at how k and q are scaled, and at how strongly a pair is written"
        return False, f"even the first output differs, with nothing else in memory. {look}"
    return False, "only the first output agrees. Look at what is done to the pairs already in memory"


def checks(config: AgreementConfig, name: str) -> Iterator[Row]:
    rule = MECHANISMS[name].using(gamma=GAMMA, beta=BETA)
    x = _random(rule, _TOKENS, config.dim, config.seed)
    faults = {"causal": _causal, "separate": _separate, "resumed": _resumed, "gradients": _gradients}
    for check in ("finite", *faults, *["equal"] * bool(config.equal_to)):
        try:
            if check == "equal":
                passed, reason = _equal(rule, x, MECHANISMS[config.equal_to or name])
            else:
                reason = (_finite(rule, config) if check == "finite" else faults[check](rule, x)) or ""
                passed = not reason
        except Exception as error:
            passed, reason = False, brief(error)
        status = "ok" if passed else "failed"
        yield {"mechanism": name, "check": check, "status": status, "reason": reason or None}
        if check == "finite" and not passed:  # the others would all fail with it
            return
