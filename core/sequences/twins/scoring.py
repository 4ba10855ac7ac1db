"""What a twin makes of tokens. Twins score text and never write it: their books are of their period."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runs import Progress, Working
from ...runs.device import provenance
from . import vocabulary
from .store import Twin

MEDIAN = "a shipped twin is the median of three training seeds"
_TOKENS_AT_ONCE = {"cpu": 2**13, "cuda": 2**16}


def _batches(twin: Twin, ids: Tensor) -> Sequence[Tensor]:
    return ids.to(twin.device).split(max(1, _TOKENS_AT_ONCE[twin.device.type] // ids.shape[1]))


@torch.no_grad()
def losses(twin: Twin, ids: Tensor, last: int = 0) -> Tensor:
    """Of each of ids [B, N], or of the `last` few, in nats."""
    net = twin.net
    return torch.cat([net.losses(net(x)[:, -last:], x[:, -last:]) for x in _batches(twin, ids)]).cpu()


@torch.no_grad()
def guessed(twin: Twin, ids: Tensor, asked: Tensor) -> Tensor:
    """Whether each of ids [B, N] was asked, and the twin's first choice."""
    parts = zip(_batches(twin, ids), _batches(twin, asked), strict=True)
    choices = torch.cat([twin.net.logits(twin.net(x)[at]).argmax(1) for x, at in parts]).cpu()
    return asked.masked_scatter(asked, choices == ids[asked])


def held_out_losses(twin: Twin, tokens: np.ndarray) -> Working[tuple[Tensor, Tensor]]:
    """Each token's loss, and whether it is repeated, in whole sequences of the length that was trained on."""
    length = min(twin.recipe["length"], len(tokens))
    rows = tokens[: len(tokens) - len(tokens) % length].reshape(-1, length)
    parts, found = _batches(twin, torch.from_numpy(rows.astype(np.int64))), []
    for done, part in enumerate(parts):
        yield Progress("Scoring held-out text", done / len(parts))
        found.append(losses(twin, part))
    repeated = np.stack([vocabulary.repeated(row, twin.common) for row in rows])
    return torch.cat(found).flatten(), torch.from_numpy(repeated).flatten()


def about(twins: Collection[Twin], seed: int, dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    """The provenance of a result of theirs."""
    nets, sizes = [twin.net for twin in twins], dict.fromkeys(f"{x.parameters / 1e6:.1f} M" for x in twins)
    backends = (backend for net in nets for backend in net.backends)
    made = provenance(next(iter(twins)).device, dtype, seed, backends, "trained")
    made["model"] = f"{' and '.join(sizes)}-parameter model{'s' * (len(twins) > 1)}"
    if len({twin.recipe["texts"] for twin in twins}) > 1:
        made["model"] += " of different texts"
    made |= {"chosen": MEDIAN} if any(twin.shipped for twin in twins) else {}
    return made | ({"beta": "learned"} if any(x.attention.beta for net in nets for x in net.layers) else {})
