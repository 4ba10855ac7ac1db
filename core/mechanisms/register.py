"""The user's own mechanisms. Each function is tried when it is registered, so a mistake is named at once."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from ..attention.features import FEATURE_MAPS, FeatureMap, Phi
from ..runs.errors import InputError
from .table import MECHANISMS, Mechanism

_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
_RESERVED = ("fitted", "native", "model", "token", "id")  # results use these beside mechanisms' names
_BUILT_IN_MAPS = tuple(FEATURE_MAPS)
_DIMS = (64, 32, 16, 128, 8, 256)  # a function that holds a matrix may work at only one of them


def register(
    name: str,
    feature_map: Phi | str = "identity",
    normalize: bool | None = None,
    gate: Phi | str | None = None,
    rule: str = "linear",
    label: str | None = None,
) -> None:
    """Add a mechanism to every experiment, figure and page of this process. docs/plugins.md has examples.

    `feature_map` is φ from [..., D] to [..., F], or the name of one. `gate` is None, "constant", "token",
    "feature", or a function from keys [B, H, N, D] to log gates [B, H, N] or [B, H, N, F].
    `normalize` is on, except for the identity map and the delta rule. Registering a name again replaces it.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"a mechanism's name is a letter and up to 39 letters, digits, _ or -, not {name!r}")
    if name in _RESERVED or (name in MECHANISMS and MECHANISMS[name].built_in):
        raise InputError(f"linlens already uses the name {name!r}; choose another")
    if label is not None and not (isinstance(label, str) and 0 < len(label.strip()) <= 60):
        raise InputError(f"label must be text of 1 to 60 characters, not {label!r}")
    if rule not in ("linear", "delta"):
        raise InputError(f"rule must be 'linear' or 'delta', not {rule!r}")
    phi = _feature_map(name, feature_map)
    normalize = _normalize(name, normalize, rule, phi, feature_map == "identity")
    kind = _gate_kind(name, gate, phi)
    FEATURE_MAPS[name] = phi
    MECHANISMS[name] = Mechanism(
        name,
        label or name,
        cast(Any, rule),
        str(feature_map) if feature_map in _BUILT_IN_MAPS else name,  # the kernels fuse some of those
        gate=kind,
        beta=None if rule == "linear" else "token" if kind in ("token", "feature") else "constant",
        unnormalized=not normalize,
        own_gate=gate if callable(gate) else None,
        built_in=False,
        has_parameters=_has_parameters(phi.function) or (callable(gate) and _has_parameters(gate)),
    )


def _feature_map(name: str, given: Any) -> FeatureMap:
    if isinstance(given, str) and given in FEATURE_MAPS:
        return FEATURE_MAPS[given]
    if not callable(given):
        raise InputError(f"feature_map must be a function or one of {', '.join(FEATURE_MAPS)}, not {given!r}")
    what = f"the feature map of {name}"

    @cache
    def width(D: int) -> int:
        keys, features = _tried(what, given, [D])
        if features.ndim != 4 or features.shape[:3] != keys.shape[:3] or features.shape[3] == 0:
            raise InputError(f"{what} must take [..., D] to [..., F], but {_shapes(keys, features)}")
        return features.shape[3]

    keys, features = _tried(what, given, _DIMS)
    width(keys.shape[3])
    return FeatureMap(given, width, positive=bool((features >= 0).all()))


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


def _gate_kind(name: str, gate: Any, phi: FeatureMap) -> Any:
    if gate in (None, "constant", "token", "feature"):
        return gate
    if not callable(gate):
        raise InputError(f"gate must be None, 'constant', 'token', 'feature' or a function, not {gate!r}")
    what = f"the gate of {name}"
    keys, log_gate = _tried(what, gate, _DIMS)
    if log_gate.shape[:3] != keys.shape[:3] or log_gate.shape[3:] not in ((), (phi.width(keys.shape[3]),)):
        raise InputError(f"{what} must give [B, H, N] or [B, H, N, F], but {_shapes(keys, log_gate)}")
    if (log_gate > 0).any():
        raise InputError(f"{what} must give logarithms, which are ≤ 0; try logsigmoid")
    return "token" if log_gate.ndim == 3 else "feature"


def _has_parameters(function: Phi) -> bool:
    """A lambda can hold a module too, so the output is asked and not the function."""
    with torch.inference_mode(False), torch.enable_grad():
        return function(_tried("", function, _DIMS)[0]).requires_grad


def _tried(what: str, function: Phi, dims: Iterable[int]) -> tuple[Tensor, Tensor]:
    """Random keys of the first head dimension that `function` takes, and what it makes of them."""
    failures = []
    for D in dims:
        keys = torch.randn(2, 3, 5, D, generator=torch.Generator().manual_seed(0))
        keys *= torch.tensor([0.1, 0.5, 1, 2, 4])[:, None]
        given = keys.clone()
        try:
            with torch.no_grad():
                out, last = function(given), function(keys[:, :, -1:].clone())
        except Exception as error:
            failures.append(f"at d = {D} with {type(error).__name__}: {error}")
            continue
        if not isinstance(out, Tensor) or out.dtype != keys.dtype or out.isnan().any():
            raise InputError(f"{what} must return a tensor of its input's dtype, without NaN")
        if not torch.equal(given, keys):
            raise InputError(f"{what} must not change its input in place")
        # Sequences are run in chunks, so anything else would silently depend on where those are cut.
        if out.shape[:3] == keys.shape[:3] and not torch.allclose(out[:, :, -1:], last, rtol=1e-3, atol=1e-4):
            raise InputError(
                f"{what} must depend on one token alone: not on others, nor on fresh random numbers"
            )
        return keys, out
    raise InputError(f"{what} fails {failures[0]}")


def _shapes(given: Tensor, got: Tensor) -> str:
    return f"{list(given.shape)} became {list(got.shape)}"
