"""A trained model as a safetensors file. Its metadata names the mechanism and width, and how it was made."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ...runs.checksum import checksum, damage
from ...runs.errors import InputError
from .model import Model


def stored_weights(model: Model, weights: Tensor, config: dict[str, Any]) -> bytes:
    """The file for weights [P]."""
    tensors = {name: x.clone() for name, x in model.named(weights.detach().cpu()).items()}
    about = {"mechanism": model.mechanism.name, "dim": str(model.dim), "config": json.dumps(config)}
    return save(tensors, about | {"checksum": checksum(tensors, about)})


def load_weights(path: Path, model: Model) -> Tensor:
    try:
        with safe_open(path, framework="pt") as file:
            about = file.metadata() or {}
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            if "mechanism" not in about or shapes.keys() != model.shapes.keys():
                raise InputError(f"{path.name} does not hold a model made by linlens train")
            if about["mechanism"] != model.mechanism.name or shapes != model.shapes:
                raise InputError(
                    f"{path.name} holds {about['mechanism']!r} at dim {about.get('dim')}, "
                    f"not {model.mechanism.name!r} at dim {model.dim}; set mechanism and dim to match"
                )
            tensors = {name: file.get_tensor(name) for name in model.shapes}
    except OSError:
        raise InputError(f"cannot read {path}: it is not a file that can be opened") from None
    except SafetensorError:
        raise InputError(f"{path.name} is not a safetensors file, or is damaged") from None
    if cause := damage(tensors, about):
        raise InputError(f"{path.name} is damaged: {cause}")
    return torch.cat([x.float().flatten() for x in tensors.values()])
