"""A trained net's safetensors file."""

import json
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ...runs import InputError
from ...runs.checksum import checksum, damage
from ...stored import upgrade
from ...training.net import Net
from .config import TRACKING, TrainConfig

_UNSTATED = {"learns": "recall", "max_beta": "1"}  # by a file from before there was a choice


def _about(config: TrainConfig) -> dict[str, str]:
    """What a net must share with the file that it starts from. One net serves all the recall tasks."""
    learns = config.task if config.task in TRACKING else "recall"
    shape = {"mechanism": config.mechanism, "dim": config.dim, "max_beta": config.max_beta or 1}
    return {"learns": learns} | {name: str(x) for name, x in shape.items()}


def stored_weights(net: Net, config: TrainConfig) -> bytes:
    tensors = {name: x.cpu().contiguous() for name, x in net.state_dict().items()}
    # A shared model should not tell where its maker keeps files.
    about = _about(config) | {"config": json.dumps(replace(config, save=None, load=None).to_dict())}
    return save(tensors, about | {"checksum": checksum(tensors, about)})


def load_weights(path: Path, net: Net, config: TrainConfig) -> None:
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
    _check_fit(path.name, _UNSTATED | about, _about(config))
    try:
        net.load_state_dict(upgrade("weights", {"tensors": tensors, "fresh": net.state_dict()})["tensors"])
    except (KeyError, IndexError, RuntimeError):
        raise InputError(
            f"{path.name} is damaged, or its mechanism has changed since it was trained"
        ) from None


def _check_fit(name: str, held: dict[str, str], wanted: dict[str, str]) -> None:
    if held["learns"] != wanted["learns"]:
        raise InputError(
            f"{name} holds a net for {held['learns']}, not {wanted['learns']}; set task to match"
        )
    if (held["mechanism"], held.get("dim")) != (wanted["mechanism"], wanted["dim"]):
        raise InputError(
            f"{name} holds {held['mechanism']!r} at dim {held.get('dim')}, "
            f"not {wanted['mechanism']!r} at dim {wanted['dim']}; set mechanism and dim to match"
        )
    if held["max_beta"] != wanted["max_beta"]:
        cause = f"{name} was trained with β up to {held['max_beta']}, not {wanted['max_beta']}"
        raise InputError(f"{cause}; set max_beta to match")
