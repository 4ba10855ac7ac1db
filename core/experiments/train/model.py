"""The net that learns recall: one bare layer with one head. And its safetensors file."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ...runs import InputError
from ...runs.checksum import checksum, damage
from ...runs.sampling import seed_of
from ...stored import upgrade
from ...training.net import Net, Shape, seeded
from .config import VOCABULARY

WIDTH = 64
_GATE_START = 5.0  # a logit: gates start by keeping 99.3% at each token


@torch.no_grad()
def recall_net(mechanism: str, dim: int, seed: int) -> Net:
    """Fresh weights, wired for recall: a key is the previous token's query, and the output undoes v.

    From wholly random weights the linear mechanisms sit at chance for hundreds of steps more than
    softmax does, and a short run would measure that delay instead of what their state holds.
    """
    net = seeded(Shape(mechanism, 1, WIDTH, 1, VOCABULARY, dim, bare=True), seed)
    layer, source = net.layers[0].attention, torch.Generator().manual_seed(seed_of("weights", seed))
    net.embed.weight.normal_(0, 0.3, generator=source)
    for name, x in layer.named_parameters():
        if name.endswith("taps"):
            x.normal_(0, 0.1, generator=source)[-1] += 1
        elif name.endswith("weight") and name != "out.weight":
            x.normal_(0, WIDTH**-0.5, generator=source)
    q, k, v = layer.qkv.weight.chunk(3)
    k.copy_(q)
    layer.taps[-2:, dim : 2 * dim] += torch.tensor([[1.0], [-1.0]])
    layer.out.weight.copy_(v.T)
    if layer.gate:
        layer.gate.bias.fill_(_GATE_START)
    return net


def stored_weights(net: Net, config: dict[str, Any]) -> bytes:
    tensors = {name: x.cpu().contiguous() for name, x in net.state_dict().items()}
    about = {"mechanism": net.shape.mechanism, "dim": str(net.shape.head_dim), "config": json.dumps(config)}
    return save(tensors, about | {"checksum": checksum(tensors, about)})


def load_weights(path: Path, net: Net) -> None:
    try:
        with safe_open(path, framework="pt") as file:
            about = file.metadata() or {}
            if "mechanism" not in about:
                raise InputError(f"{path.name} does not hold a model made by linlens train")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError:
        raise InputError(f"cannot read {path}: it is not a file that can be opened") from None
    except SafetensorError:
        raise InputError(f"{path.name} is not a safetensors file, or is damaged") from None
    if cause := damage(tensors, about):
        raise InputError(f"{path.name} is damaged: {cause}")
    if (about["mechanism"], about.get("dim")) != (net.shape.mechanism, str(net.shape.head_dim)):
        raise InputError(
            f"{path.name} holds {about['mechanism']!r} at dim {about.get('dim')}, "
            f"not {net.shape.mechanism!r} at dim {net.shape.head_dim}; set mechanism and dim to match"
        )
    try:
        net.load_state_dict(upgrade("weights", {"tensors": tensors, "fresh": net.state_dict()})["tensors"])
    except (KeyError, IndexError, RuntimeError):
        raise InputError(
            f"{path.name} is damaged, or its mechanism has changed since it was trained"
        ) from None
