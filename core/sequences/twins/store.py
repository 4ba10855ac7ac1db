"""A twin on disk: safetensors, with matrices in int8 and a scale for each row. Beside it, a tokenizer."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from tokenizers import Tokenizer
from torch import Tensor

from ...mechanisms.table import HYBRID, MECHANISMS
from ...runs import InputError
from ...runs.cache import BoundedCache
from ...runs.checksum import checksum, damage
from ...runs.outputs import Output
from ...training.net import Net, Shape, seeded
from . import MODELS, PREFIX, SHIPPED, TOKENIZER, WEIGHTS, vocabulary

FORMAT = 2  # the first has no published layer, and no state of Muon
_KEY = "linlens.twin"  # in the file's metadata
_SCALE, _COMMON = ".scale", "common_pairs"
_OTHER_MOMENT = {"exp_avg": "exp_avg_sq", "exp_avg_sq": "exp_avg"}
_SMALL = 4096  # a tensor with fewer numbers stays in fp32


@dataclass(frozen=True)
class Twin:
    net: Net
    tokenizer: Tokenizer
    common: np.ndarray  # see `vocabulary.common_pairs`
    recipe: dict[str, Any]  # how it was trained
    by_tails: bool  # see `corpus.read_folder`
    key: tuple[Any, ...]  # equal keys mean equal weights on one device

    @property
    def parameters(self) -> int:
        return sum(x.numel() for x in self.net.parameters())

    @property
    def folder(self) -> Path:
        return self.key[0].parent

    @property
    def shipped(self) -> bool:
        return self.folder == SHIPPED

    @property
    def device(self) -> torch.device:
        return self.net.embed.weight.device


def write_tensors(path: Path, tensors: dict[str, Tensor], about: dict[str, Any]) -> None:
    """Into a folder that the run has claimed."""
    tensors = {name: x.detach().cpu().contiguous() for name, x in tensors.items()}
    about = {"format": FORMAT, **about}
    Output(path).write(save(tensors, {_KEY: json.dumps(about | {"checksum": checksum(tensors, about)})}))


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}")


def read_about(path: Path) -> dict[str, Any] | None:
    """None unless `pretrain` wrote the file."""
    try:
        with safe_open(path, "pt") as file:
            about = dict(json.loads((file.metadata() or {})[_KEY]))
    except (OSError, SafetensorError, KeyError, ValueError, TypeError):
        return None
    if about.get("format") not in range(1, FORMAT + 1):
        raise InputError(f"{path} is from a newer linlens; upgrade to open it")
    if not isinstance(about.get("recipe"), dict):
        raise damaged(path, "it does not say how it was trained")
    return about


def read_tensors(path: Path, about: dict[str, Any]) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if cause := damage(tensors, about) or ("checksum" not in about and _wiped(tensors)):
        raise damaged(path, cause)
    return tensors


def _wiped(tensors: dict[str, Tensor]) -> str | None:
    """Without a checksum: a bad disk or copy leaves zeros, and no trained row or scale is all zero.

    Nor is a row of one of Adam's two moments, where the other shows that it had a gradient.
    """
    for name, x in tensors.items():
        owner, _, kind = name.rpartition(".")
        other = tensors.get(f"{owner}.{_OTHER_MOMENT.get(kind)}")
        used = other is not None and other.shape == x.shape and (other.abs() > 1e-12).any(-1)
        if x.numel() and ((x == 0).all(-1) & (name.endswith(("weight", _SCALE)) or used)).any():
            return f"a part of {name} is zero"
        if name == _COMMON and (x.diff() <= 0).any():
            return f"{name} is out of order"
    return None


def write(path: Path, net: Net, common: np.ndarray, about: dict[str, Any]) -> None:
    """`about` has its `recipe`, and may have the `split` of its texts and the digest of its `tokenizer`."""
    tensors = {_COMMON: torch.from_numpy(common)}
    for name, x in net.state_dict().items():
        if x.ndim == 2 and x.numel() >= _SMALL:
            tensors[name + _SCALE] = scale = x.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            x = (x / scale).round().to(torch.int8)
        tensors[name] = x
    write_tensors(path, tensors, {"shape": asdict(net.shape), **about})


def weights_of(name: str) -> Path:
    """`name` is twins/NAME, or a folder."""
    return SHIPPED / f"{name.removeprefix(PREFIX)}.safetensors" if name in MODELS else Path(name, WEIGHTS)


def is_twin(name: str) -> bool:
    return name in MODELS or read_about(weights_of(name)) is not None


_loaded: BoundedCache[Twin] = BoundedCache(most_bytes=2**28, most_entries=32)


def load(name: str, device: torch.device) -> Twin:
    path = weights_of(name)
    if (about := read_about(path)) is None:
        cause = f"its {WEIGHTS} is damaged, or is not" if path.exists() else f"it has no {WEIGHTS}"
        raise InputError(f"{name} is not a twin: {cause} from a finished linlens pretrain")
    key = path.resolve(), path.stat().st_mtime_ns, device
    if known := _loaded.get(key):
        return known
    tokenizer, tensors = vocabulary.read(path.with_name(TOKENIZER)), read_tensors(path, about)
    try:
        shape, common = Shape(**about["shape"]), tensors.pop(_COMMON).numpy()
        if shape.mechanism not in (HYBRID, *MECHANISMS):
            raise InputError(f"{name} uses the mechanism {shape.mechanism!r:.60}; load it with --plugin")
        tokens = vocabulary.digest(tokenizer)
        if shape.vocabulary != tokenizer.get_vocab_size() + 1 or about.get("tokenizer", tokens) != tokens:
            raise InputError(f"the {TOKENIZER} in {name} is not the one that it was trained with")
        packed = [n for n, x in tensors.items() if x.dtype == torch.int8]
        scaled = {n: tensors[n] * tensors.pop(n + _SCALE) for n in packed}
        net = seeded(shape, 0)
        net.load_state_dict(tensors | scaled)
        net = net.to(device).requires_grad_(False)
        twin = Twin(net, tokenizer, common, about["recipe"], "split" not in about, key)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} is damaged, or its mechanism has changed since it was trained") from None
    return _loaded.put(key, twin, 4 * twin.parameters)
