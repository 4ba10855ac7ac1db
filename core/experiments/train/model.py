"""The fresh net for a task."""

from typing import Any

import torch

from ...runs.sampling import seed_of
from ...training.net import Net, Shape, seeded
from . import tracking
from .config import LAYERS, TRACKING, VOCABULARY, kind_of

WIDTH = 64
_TRACKING_WIDTH, _TRACKING_HEADS = 32, 4  # each head is another chance to find the flip
_LOUDER = 15  # which brings a fresh net's embeddings to a spread of 0.3
_GATE_START = 5.0  # a logit: gates start by keeping 99.3% at each token


def fresh_net(
    task: str,
    mechanism: str,
    dim: int,
    seed: int,
    max_beta: int | None = None,
    layers: int = 0,
    period: int = 0,
) -> Net:
    """Of `layers` layers, or else as many as is usual for the task. `period` is that of `Shape`."""
    layers = layers or LAYERS[kind_of(task)]
    given: dict[str, Any] = {"head_dim": dim, "period": period, "max_beta": max_beta or 1}
    if task in TRACKING:
        shape = Shape(
            mechanism, layers, _TRACKING_WIDTH, _TRACKING_HEADS, tracking.vocabulary(task), taps=1, **given
        )
        return _started_to_track(seeded(shape, seed))
    shape = Shape(mechanism, layers, WIDTH, 1, VOCABULARY, bare=layers == 1, published=layers > 1, **given)
    return (
        _wired_for_recall(seeded(shape, seed), seed)
        if shape.bare
        else _started_to_recall(seeded(shape, seed))
    )


@torch.no_grad()
def _started_to_track(net: Net) -> Net:
    """Each β, or a rule's own number, starts near one of its ends, and tokens write little.

    Otherwise a net often finds a flip that fades or drifts, which serves for the training length alone.
    """
    net.embed.weight.mul_(_LOUDER)
    for layer in (block.attention for block in net.layers):
        layer.qkv.weight.split(layer.widths)[2].mul_(0.3)
        for logits in (layer.beta, *layer.numbers):
            if logits is not None and logits.project is not None:
                logits.project.weight.mul_(6)
    return net


@torch.no_grad()
def _started_to_recall(net: Net) -> Net:
    """Each published layer starts much as the bare one does, and sharp enough for softmax to point.

    Its own induction head matches three tokens, of which only the last is the key here.
    """
    net.embed.weight.mul_(_LOUDER)
    for layer in (block.attention for block in net.layers):
        q, k, v = layer.qkv.weight.split(layer.widths)
        for weight, taps, back in zip((q, k), layer.taps.split(layer.widths, 1), (0, 1), strict=False):
            weight.mul_(3)
            taps.zero_()[-1 - back] = 1
        layer.out.weight.copy_(v.T)
    return net


@torch.no_grad()
def _wired_for_recall(net: Net, seed: int) -> Net:
    """One bare layer, in which a key is the previous token's query, and the output undoes v.

    From wholly random weights the linear mechanisms sit at chance for hundreds of steps more than
    softmax does, and a short run would measure that delay instead of what their state holds.
    """
    layer, source = net.layers[0].attention, torch.Generator().manual_seed(seed_of("weights", seed))
    net.embed.weight.normal_(0, 0.3, generator=source)
    for name, x in layer.named_parameters():
        if name.endswith("taps"):
            x.normal_(0, 0.1, generator=source)[-1] += 1
        elif name.endswith("weight") and name != "out.weight":
            x.normal_(0, WIDTH**-0.5, generator=source)
    q, k, v = layer.qkv.weight.chunk(3)
    k.copy_(q)
    layer.taps[-2:, len(q) : 2 * len(q)] += torch.tensor([[1.0], [-1.0]])
    layer.out.weight.copy_(v.T)
    if layer.gate:
        layer.gate.bias.fill_(_GATE_START)
    return net
