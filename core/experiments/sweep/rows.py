"""What a cell's rows hold, whatever its models learned."""

import math
from collections.abc import Sequence

from ...runs import Row
from ...training.net import Net


def spread(name: str, seeds: Sequence[float]) -> Row:
    """Their mean, lowest and highest; or nothing, if one has diverged."""
    found = {name: sum(seeds) / len(seeds), "low": min(seeds), "high": max(seeds)}
    return {key: round(x, 4) if math.isfinite(found[name]) else None for key, x in found.items()}


def size(net: Net, length: int) -> Row:
    parameters = sum(x.numel() for x in net.parameters())
    return {"layers": net.shape.layers, "parameters": parameters, "state_bytes": net.bytes_kept(length)}
