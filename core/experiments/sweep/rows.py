"""What a cell's rows hold, whatever its models learned."""

from ...runs import Row
from ...training.net import Net


def size(net: Net, length: int) -> Row:
    parameters = sum(x.numel() for x in net.parameters())
    return {"layers": net.shape.layers, "parameters": parameters, "state_bytes": net.bytes_kept(length)}
