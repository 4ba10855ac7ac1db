"""What every source of queries, keys and values returns."""

from collections.abc import Hashable
from dataclasses import dataclass

from torch import Tensor

from linlens.core.sequences.cache import BoundedCache

QKV = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Sequence:
    """q, k and v for each layer, in fp32, as [B, H, N, D]. k and v may have fewer, shared heads."""

    key: Hashable  # equal keys mean equal tensors
    layers: list[QKV]
    # Where a head that recalls should look: query positions, and the key position for each.
    targets: tuple[list[int], list[int]] | None = None

    @property
    def heads(self) -> int:
        return self.layers[0][0].shape[1]

    @property
    def length(self) -> int:
        return self.layers[0][0].shape[2]

    @property
    def width(self) -> int:
        return self.layers[0][0].shape[3]

    def select(self, layer: int, heads: range, length: int | None = None) -> QKV:
        """Those heads, each with its own keys and values, over the first `length` tokens."""
        q, k, v = (x[:, :, :length] for x in self.layers[layer])
        shared = [head * k.shape[1] // self.heads for head in heads]
        return q[:, list(heads)], k[:, shared], v[:, shared]


_kept: BoundedCache[Sequence] = BoundedCache(most_bytes=2**30, most_entries=64)


def recall(key: Hashable) -> Sequence | None:
    return _kept.get(key)


def keep(sequence: Sequence) -> Sequence:
    """Remember a sequence that was slow to make, so that looking at another head is quick."""
    return _kept.put(sequence.key, sequence, sum(x.nbytes for layer in sequence.layers for x in layer))
