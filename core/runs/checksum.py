"""The checksum that stored weights carry. safetensors has none, so a damaged file would load."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def checksum(tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> str:
    """Of the tensors' names, types and bytes, and of all that `about` says but the checksum itself."""
    digest = hashlib.sha256(json.dumps({**about, "checksum": None}, sort_keys=True).encode())
    for name, x in sorted(tensors.items()):
        digest.update(f"{name} {x.dtype} {list(x.shape)}".encode())
        digest.update(x.new_empty(x.numel()).copy_(x.flatten()).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def damage(tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> str | None:
    """What is wrong with a file's contents, if anything. The first files had no checksum."""
    if "checksum" in about and about["checksum"] != checksum(tensors, about):
        return "its contents do not match its checksum"
    broken = (name for name, x in tensors.items() if not x.float().isfinite().all())
    return next((f"{name} holds NaN or infinity" for name in broken), None)
