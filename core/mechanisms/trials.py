"""Each registered function is tried at once on random numbers, so a mistake is named where it was made."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..attention.features import FeatureMap, Phi
from ..runs import InputError, brief, out_of_memory
from .rule import Number

T = TypeVar("T")
_DIMS = (64, 32, 16, 128, 8, 256)  # a function that holds a matrix may work at only one of them
_LEAD = (2, 3)  # a batch and its heads


def _random(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


def _called(what: str, function: Callable[..., Tensor], *given: Tensor, **named: Tensor) -> Tensor:
    """The user's function, whose failure is their mistake and not ours."""
    try:
        return function(*given, **named)
    except Exception as error:
        shapes = ", ".join(str(list(x.shape)) for x in given)
        raise out_of_memory(error) or InputError(f"{what} fails on {shapes} with {brief(error)}") from error


def _tried(what: str, function: Any, *given: Tensor, **named: Tensor) -> Tensor:
    if not callable(function):
        raise InputError(f"{what} must be a function, not {function!r}")
    copies = [x.clone() for x in given], {name: x.clone() for name, x in named.items()}
    with torch.inference_mode(False), torch.enable_grad():  # so that its own parameters show in the output
        out = _called(what, function, *copies[0], **copies[1])
    if not isinstance(out, Tensor) or out.dtype != given[0].dtype:
        raise InputError(f"{what} must return a tensor of its input's dtype")
    if not all(map(torch.equal, (*given, *named.values()), (*copies[0], *copies[1].values()))):
        raise InputError(f"{what} must not change its input in place: write S = S + x, not S += x")
    return out


def _misshapen(rule: str, given: Sequence[int], out: Tensor) -> InputError:
    return InputError(f"{rule}, but {list(given)} became {list(out.shape)}")


def _first(trial: Callable[[int], T], sizes: Iterable[int] = _DIMS) -> T:
    """The outcome at the first of `sizes` that works, or else the first refusal."""
    refusals = []
    for size in sizes:
        try:
            return trial(size)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _of_keys(what: str, function: Phi, D: int) -> Tensor:
    """Of keys [2, 3, 5, D]."""
    keys = _random(*_LEAD, 5, D) * torch.tensor([0.1, 0.5, 1, 2, 4])[:, None]
    out, last = (_tried(what, function, x) for x in (keys, keys[:, :, -1:]))
    if out.isnan().any():
        raise InputError(f"{what} must return a tensor without NaN")
    # Sequences are run in chunks, so anything else would silently depend on where those are cut.
    if out.shape[:3] == keys.shape[:3] and not torch.allclose(out[:, :, -1:], last, rtol=1e-3, atol=1e-4):
        raise InputError(f"{what} must depend on one token alone: not on others, nor on fresh random numbers")
    return out


def has_parameters(function: Phi) -> bool:
    """A lambda can hold a module too, so the output is asked and not the function."""
    return _first(partial(_of_keys, "", function)).requires_grad


def feature_map(name: str, function: Phi) -> FeatureMap:
    @cache
    def features(D: int) -> Tensor:
        out = _of_keys(what := f"the feature map of {name}", function, D)
        if out.ndim != 4 or out.shape[:3] != (*_LEAD, 5) or out.shape[3] == 0:
            raise _misshapen(f"{what} must take [..., D] to [..., F]", (*_LEAD, 5, D), out)
        return out.detach()

    width = torch.compiler.assume_constant_result(lambda D: features(D).shape[3])  # or the trial is traced
    return FeatureMap(function, width, positive=bool((_first(features) >= 0).all()))


def gate(name: str, function: Phi, phi: FeatureMap) -> Literal["token", "feature"]:
    def trial(D: int) -> Literal["token", "feature"]:
        out = _of_keys(what := f"the gate of {name}", function, D)
        if out.shape[:3] != (*_LEAD, 5) or out.shape[3:] not in ((), (phi.width(D),)):
            raise _misshapen(f"{what} must give [B, H, N] or [B, H, N, F]", (*_LEAD, 5, D), out)
        if (out > 0).any():
            raise InputError(f"{what} must give logarithms, which are ≤ 0; try logsigmoid")
        return "token" if out.ndim == 3 else "feature"

    return _first(trial)


def step(name: str, write: Any, read: Any, numbers: Sequence[Number]) -> tuple[Any, Any, bool]:
    """`write` and `read` as the rule calls them, and whether they have parameters."""
    writing, reading = f"the write of {name}", f"the read of {name}"

    def shaped(D: int, Dv: int, F: int) -> bool:
        S, k, v = _random(*_LEAD, D, Dv), _random(*_LEAD, D), _random(*_LEAD, Dv)
        own = {x.name: _random(*_LEAD, *[F] * x.per_feature).sigmoid() for x in numbers}
        outs = [(writing, "the next S, [..., D, Dv]", S, _tried(writing, write, S, k, v, **own))]
        outs += [(reading, "[..., Dv]", v, _tried(reading, read, S, k))] if read is not None else []
        for what, wanted, like, out in outs:
            if out.shape != like.shape:
                shapes = f"here {list(like.shape)}, not {list(out.shape)}"
                raise InputError(f"{what} must return {wanted}, {shapes}")
        return any(out.requires_grad for *_, out in outs)

    def trial(D: int) -> bool:
        """Values of another width show up a product that is the wrong way round."""
        # The numbers may also be for each feature of v, which in an experiment is as wide as k.
        return _first(partial(shaped, D, D + 1), (D, D + 1))

    return partial(_called, writing, write), read and partial(_called, reading, read), _first(trial)


def weights(name: str, function: Any) -> tuple[Callable[[Tensor], Tensor], bool, bool]:
    """`function` as the rule calls it; whether it gives a distribution; and whether it has parameters."""
    what = f"the weights function of {name}"

    def trial(N: int) -> tuple[int, Tensor]:
        scores = _random(*_LEAD, 5, N).masked_fill(torch.ones(5, N, dtype=torch.bool).triu(1), -torch.inf)
        if (out := _tried(what, function, scores)).shape != scores.shape:
            raise _misshapen(f"{what} must keep the shape [..., M, N]", scores.shape, out)
        return N, out

    out = _first(trial, (16, 256, 4096))[1]
    fewest = _first(trial, (2**i for i in range(13)))[0]
    distribution = bool((out >= 0).all()) and torch.allclose(out.sum(-1), torch.ones(()), atol=1e-4)
    return partial(_padded, partial(_called, what, function), fewest), distribution, out.requires_grad


def _padded(weigh: Callable[[Tensor], Tensor], fewest: int, scores: Tensor) -> Tensor:
    """With masked keys up to the `fewest` that it takes, as `topk` needs for the first tokens."""
    N = scores.shape[-1]
    return weigh(scores if fewest <= N else pad(scores, (0, fewest - N), value=-torch.inf))[..., :N]
