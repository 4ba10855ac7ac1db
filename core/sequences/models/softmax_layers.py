"""A model's softmax layers. transformers hands their q, k and v, after any rotary positions, to us."""

from typing import Any

import torch
from torch import Tensor

from ...mechanisms.table import MECHANISMS
from ...runs import InputError
from ..sequence import Layer
from .handover import watcher


def connect(net: Any) -> None:
    from transformers import AttentionInterface
    from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

    AttentionInterface.register("linlens", _attention)
    AttentionMaskInterface.register("linlens", sdpa_mask)
    net.set_attn_implementation("linlens")


def _attention(module: Any, q: Tensor, k: Tensor, v: Tensor, attention_mask: Any = None, **more: Any) -> Any:
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    mask, scaling = attention_mask, more.get("scaling")
    if (watching := watcher.get()) is None or watching.attend is None:
        return sdpa_attention_forward(module, q, k, v, mask, **more)
    added = mask is not None and mask.is_floating_point()
    unusual = {
        "is not causal": not getattr(module, "is_causal", True),
        "caps its scores": more.get("softcap") is not None,
        "has learned sinks": more.get("s_aux") is not None,
        "adds a bias of its own to the scores": added and bool(mask.where(mask > -1e30, 0).tril().any()),
    }
    for what, found in unusual.items():
        if found:
            raise InputError(f"this model is not supported: its attention {what}")
    window = _window(mask, q.shape[2], more.get("sliding_window"))
    # Our softmax divides by √D. Where the model scales otherwise, the difference goes into q.
    factor = 1.0 if scaling is None else scaling * q.shape[-1] ** 0.5
    q = q if abs(factor - 1) < 1e-9 else q * factor
    layer = Layer(q, k, v, mechanism=MECHANISMS["window" if window else "softmax"], window=window)
    return watching.attend(layer).transpose(1, 2).contiguous(), None


def _window(mask: Tensor | None, N: int, stated: int | None) -> int | None:
    """The mask decides, since not every family states its window. It cannot show one that holds the text."""
    if mask is not None:
        seen = (mask > -1e30 if mask.is_floating_point() else mask).tril()
        window = int(seen[0, 0, -1].sum())
        if not (seen == torch.ones_like(seen[0, 0]).tril().triu(1 - window)).all():
            what = "skips keys, or has chunks shorter than this text"
            raise InputError(f"this model is not supported: its attention {what}")
        if window < N:
            return window
    return stated if stated and stated >= N else None
