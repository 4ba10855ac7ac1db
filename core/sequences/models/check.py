"""Putting our attention into a model, which is refused unless every layer then gives what it did before."""

from dataclasses import replace

import torch
from torch import Tensor

from ...runs import InputError, first_line
from ..sequence import Layer
from . import LINEAR_FAMILIES, linear_layers, softmax_layers
from .handover import Watcher
from .model import LanguageModel

_PROBE, _TOLERANCE = 24, 1e-4  # tokens, and a part of the largest number compared


def connected(model: LanguageModel) -> LanguageModel:
    """`model` with its `taps`, or with its own attention back and a `refusal`."""
    try:
        layers = _checked_layers(model)
    except InputError as error:
        refusal = str(error)
    except Exception as error:  # a model whose layers need their own attention fails in its own way
        refusal = f"{model.name} is not supported: its attention cannot be replaced ({first_line(error)})"
    else:
        linear = any(layer.gates.log_gate is not None for layer in layers)
        return replace(model, taps=linear_layers.taps(model.net) if linear else None)
    model.net.set_attn_implementation("eager")
    return replace(model, refusal=refusal)


def _checked_layers(model: LanguageModel) -> list[Layer]:
    """A window can be longer than the probe, so every later pass also looks at the mask that it is given."""
    length, source = min(_PROBE, model.reader.context), torch.Generator().manual_seed(0)
    ids = torch.randint(model.usable_ids, (1, length), generator=source)
    seen: list[Layer] = []

    def attend(layer: Layer) -> Tensor:
        seen.append(layer)
        return layer.output()

    def compare(ours: Tensor, own: Tensor) -> None:
        _agree(model, f"layer {len(seen) - 1} is not plain {seen[-1].rule(None).label}", ours, own)

    linear_layers.connect(model.net)
    own = model.forward(ids, Watcher(None), output_hidden_states=True)
    softmax_layers.connect(model.net)
    ours = model.forward(ids, Watcher(attend, compare), output_hidden_states=True)
    if len(seen) != model.layers:
        raise InputError(
            f"{model.name} is not supported: {model.config.model_type} does not hand over q, k and v once a "
            f"layer ({len(seen)} times in {model.layers}). "
            f"Linear layers are known for {', '.join(LINEAR_FAMILIES)}"
        )
    stages = ([*(each.hidden_states or ())[1:], each.logits] for each in (ours, own))
    for block, pair in enumerate(zip(*stages, strict=True)):
        otherwise = f"by layer {min(block, len(seen) - 1)}, its attention is not plain causal softmax"
        _agree(model, otherwise, *pair)
    return seen


def _agree(model: LanguageModel, otherwise: str, ours: Tensor, own: Tensor) -> None:
    gap, size = (ours - own).abs().max().item(), own.abs().max().item()
    if not gap <= _TOLERANCE * size:
        raise InputError(
            f"{model.name} is not supported: {otherwise} "
            f"(with that in its place, numbers of up to {size:.2g} move by {gap:.2g})"
        )
