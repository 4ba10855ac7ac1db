"""What every source of queries, keys and values returns."""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..mechanisms.rule import Gates, Rule
from ..mechanisms.table import MECHANISMS
from ..runs import InputError, MechanismName
from ..runs.cache import BoundedCache

PROBE_LENGTH, PROBE_TRIALS = 32, 4  # the random tokens on which an induction score is measured


@dataclass(frozen=True)
class Layer:
    """q, k and v in fp32, as [B, H, N, D], with the mechanism and the gates that they were made for.

    Any of them may have fewer, shared heads. The layers of one model may differ in everything but B and N.
    """

    q: Tensor
    k: Tensor
    v: Tensor
    gates: Gates = Gates()  # noqa: RUF009
    mechanism: Rule | None = MECHANISMS["softmax"]  # None: the gates are for any row that takes them
    window: int | None = None  # of that mechanism
    taps: int = 1  # a convolution spreads each token over this many keys, any of which a head may read

    @property
    def heads(self) -> int:
        return max(self.q.shape[1], self.v.shape[1])

    @property
    def dim(self) -> int:
        return self.q.shape[3]

    @property
    def plain(self) -> bool:
        """Whether it is softmax over the whole of this sequence, as a window that holds it all is."""
        return self.mechanism == MECHANISMS["softmax"] or (self.window or 0) >= self.q.shape[2]

    def select(self, heads: Collection[int], length: int | None = None) -> "Layer":
        """Those heads, each with its own keys, values and gates, over the first `length` tokens."""

        def own(x: Tensor) -> Tensor:
            return x[:, [head * x.shape[1] // self.heads for head in heads], :length]

        return replace(self, q=own(self.q), k=own(self.k), v=own(self.v), gates=self.gates.map(own))

    def rule(self, chosen: Rule | None) -> Rule:
        """`chosen`, or with None what this layer was trained with."""
        if chosen is not None:
            return chosen
        assert self.mechanism is not None
        return self.mechanism.using(window=self.window)

    def has(self, rule: Rule) -> bool:
        """Whether that is its own, whatever the settings."""
        return self.mechanism is not None and self.mechanism.name == rule.name

    def scaled(self, factor: float | Tensor) -> "Layer":
        return replace(self, q=self.q * factor, k=self.k * factor)

    def weights(self, rule: Rule) -> Tensor:
        return rule.weights(self.q, self.k, self._gates(rule))

    def attend(self, rule: Rule) -> Tensor:
        """The real output: from the kernel, where it applies."""
        return rule.attend(self.q, self.k, self.v, self._gates(rule))[0]

    def output(self) -> Tensor:
        """Of all heads, under the layer's own mechanism."""
        alike = self.q.shape[1] == self.k.shape[1] == self.v.shape[1]
        return (self if alike else self.select(range(self.heads))).attend(self.rule(None))

    def _gates(self, rule: Rule) -> Gates:
        found = self.gates if self.has(rule) else self._lent_gates(rule)
        # `scaled` may have made several heads of one.
        return found.map(lambda x: x.expand(*self.k.shape[:3], *x.shape[3:]))

    def _lent_gates(self, rule: Rule) -> Gates:
        (log_gate, beta, _), found = self.gates, rule.untrained_gates(self.k)
        if self.mechanism is not None:
            return found
        if rule.selective and log_gate is not None:
            if log_gate.ndim == 4 and (rule.gate != "feature" or rule.features(self.dim) != self.dim):
                name, gla, kda = map(MechanismName, (rule.name, "gla", "kda"))
                cause = "log_gate has a value for each feature, which "
                raise InputError(cause, name, " cannot take; pick ", gla, " or ", kda)
            found = found._replace(log_gate=log_gate)
        return found._replace(beta=beta) if rule.beta and beta is not None else found


@dataclass(frozen=True)
class Sequence:
    key: Hashable  # equal keys mean equal tensors
    layers: list[Layer]
    # Where a head that recalls should look: query positions, and the key position for each.
    targets: tuple[list[int], list[int]] | None = None

    @property
    def length(self) -> int:
        return self.layers[0].q.shape[2]

    def by_layer(self, values: Tensor) -> Tensor:
        """One value for each head as [layers, most heads], with NaN where a layer has fewer."""
        rows = values.split([layer.heads for layer in self.layers])
        return pad_sequence(list(rows), batch_first=True, padding_value=math.nan)


def copied(n: int) -> tuple[list[int], list[int]]:
    """Targets in a start token and n tokens, twice: an induction head looks just after each first copy."""
    return list(range(n + 1, 2 * n + 1)), list(range(2, n + 2))


_kept: BoundedCache[Sequence] = BoundedCache(most_bytes=2**30, most_entries=64)


def recall(key: Hashable) -> Sequence | None:
    return _kept.get(key)


def keep(sequence: Sequence) -> Sequence:
    """Remember a sequence that was slow to make, so that looking at another head is quick."""
    size = sum(x.q.nbytes + x.k.nbytes + x.v.nbytes for x in sequence.layers)
    return _kept.put(sequence.key, sequence, size)
