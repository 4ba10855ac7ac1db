"""The user's own mechanisms."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from torch import Tensor

from ..attention.features import FEATURE_MAPS, FeatureMap, Phi
from ..runs import InputError
from . import trials
from .cached import Cached
from .delta import Delta
from .linear import Linear
from .rule import Number, Rule
from .stepwise import Stepwise
from .table import MECHANISMS

_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
_RESERVED = ("fitted", "native", "model", "token", "id")  # results use these beside mechanisms' names
_BUILT_IN_MAPS = tuple(FEATURE_MAPS)
_editions = count(1)


def register(
    name: str,
    feature_map: Phi | str = "identity",
    normalize: bool | None = None,
    gate: Phi | str | None = None,
    rule: str = "linear",
    label: str | None = None,
    *,
    write: Callable[..., Tensor] | None = None,
    read: Callable[[Tensor, Tensor], Tensor] | None = None,
    per_head: Mapping[str, float] | None = None,
    per_feature: Mapping[str, float] | None = None,
    weights: Callable[[Tensor], Tensor] | None = None,
) -> None:
    """Add a mechanism to every experiment, figure and page of this process. docs/plugins.md has examples.

    Give one of three things:
    - `write(S, k, v, **numbers)`, from a state [..., D, Dv] and one token to the next state. `read(S, q)` is
      Sᵀq unless given. `per_head` and `per_feature` name the numbers, with their untrained values.
    - `weights(scores)`, from scaled scores [..., M, N], −inf where masked, to the weights on a KV cache.
    - A `feature_map` or a `gate` for the linear or the delta `rule`, which then runs in the kernels.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"a mechanism's name is a letter and up to 39 letters, digits, _ or -, not {name!r}")
    if name in _RESERVED or (name in MECHANISMS and not MECHANISMS[name].edition):
        raise InputError(f"linlens already uses the name {name!r}; choose another")
    if label is not None and not (isinstance(label, str) and 0 < len(label.strip()) <= 60):
        raise InputError(f"label must be text of 1 to 60 characters, not {label!r}")
    chunked = (feature_map, normalize, gate, rule) != ("identity", None, None, "linear")
    kinds = {"write": write, "weights": weights, "feature_map, normalize, gate or rule": chunked or None}
    if len(given := [kind for kind in kinds if kinds[kind] is not None]) > 1:
        raise InputError(f"give {given[0]} without {given[1]}: each defines the whole mechanism")
    if write is None and (read or per_head or per_feature):
        raise InputError("read, per_head and per_feature go with write")
    found: Rule
    if write is not None:
        found = _stepwise(name, write, read, (*_numbers(per_head, False), *_numbers(per_feature, True)))
    elif weights is not None:
        weigh, distribution, learns = trials.weights(name, weights)
        found = Cached(name, name, weigh, row_sum=1 if distribution else None, has_parameters=learns)
    else:
        found = _chunked(name, feature_map, normalize, gate, rule)
    MECHANISMS[name] = replace(found, label=label or name, edition=next(_editions))


def _numbers(given: Any, per_feature: bool) -> list[Number]:
    what = "per_feature" if per_feature else "per_head"
    if not isinstance(given or {}, Mapping):
        raise InputError(f"{what} must map names to values, such as {{'keep': 0.99}}, not {given!r}")
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not isinstance(value, int | float) or not 0 <= value <= 1:
            raise InputError(f"each of {what} is a name and a number from 0 to 1, not {name!r}: {value!r}")
    return [Number(name, float(value), per_feature) for name, value in (given or {}).items()]


def _stepwise(name: str, write: Any, read: Any, numbers: tuple[Number, ...]) -> Rule:
    if len({each.name for each in numbers}) < len(numbers):
        raise InputError("a name cannot be in both per_head and per_feature")
    writes, reads, learns = trials.step(name, write, read, numbers)
    return Stepwise(name, name, writes, reads, numbers=numbers, has_parameters=learns)


def _chunked(name: str, feature_map: Any, normalize: Any, gate: Any, rule: str) -> Rule:
    if rule not in ("linear", "delta"):
        raise InputError(f"rule must be 'linear' or 'delta', not {rule!r}; any other is given as write")
    if isinstance(feature_map, str) and feature_map in FEATURE_MAPS:
        phi = FEATURE_MAPS[feature_map]
    elif callable(feature_map):
        phi = trials.feature_map(name, feature_map)
    else:
        known = ", ".join(FEATURE_MAPS)
        raise InputError(f"feature_map must be a function or one of {known}, not {feature_map!r}")
    if not callable(gate) and gate not in (None, "constant", "token", "feature"):
        raise InputError(f"gate must be None, 'constant', 'token', 'feature' or a function, not {gate!r}")
    kind = trials.gate(name, gate, phi) if callable(gate) else gate
    fields: dict[str, Any] = {
        "feature_map": feature_map if feature_map in _BUILT_IN_MAPS else name,  # the kernels fuse some
        "gate": kind,
        "own_gate": gate if callable(gate) else None,
        "row_sum": 1 if _normalize(name, normalize, rule, phi, feature_map == "identity") else None,
        "has_parameters": any(trials.has_parameters(each) for each in (phi.function, gate) if callable(each)),
    }
    FEATURE_MAPS[name] = phi
    if rule == "linear":
        return Linear(name, name, **fields)
    return Delta(name, name, beta="token" if kind in ("token", "feature") else "constant", **fields)


def _normalize(name: str, asked: Any, rule: str, phi: FeatureMap, identity: bool) -> bool:
    if asked is not None and not isinstance(asked, bool):
        raise InputError(f"normalize must be True, False or None, not {asked!r}")
    if asked and rule == "delta":
        raise InputError("the delta rule has no normaliser; leave normalize out")
    normalize = rule == "linear" and not identity if asked is None else asked
    if normalize and not phi.positive:
        raise InputError(
            f"the features of {name} can be negative, so their sum can be 0 and must not be divided by; "
            "pass normalize=False, or use a positive map"
        )
    return normalize
