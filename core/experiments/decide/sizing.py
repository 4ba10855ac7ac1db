"""A model's calculated bytes and decode time, beside the same shape all softmax and as a 3 : 1 hybrid."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...mechanisms.table import HYBRID, MODEL
from ...runs import Row
from ...sequences.models.stack import Stack

ALL_SOFTMAX = "all_softmax"
_ENDLESS = 2**60  # tokens


def make_row(mechanism: str, quantity: str, value: float | None, basis: str | None, detail: str) -> Row:
    return {"mechanism": mechanism, "quantity": quantity, "value": value, "basis": basis, "detail": detail}


def designs(stack: Stack) -> dict[str, Stack]:
    return {MODEL: stack, ALL_SOFTMAX: stack.all_softmax(), HYBRID: stack.hybrid()}


@dataclass(frozen=True)
class Serving:
    stack: Stack
    batch: int
    weights: float  # bytes read for each step; 0 if they are not given
    bandwidth: float  # GB/s

    def bytes(self, context: int) -> int:
        return self.batch * sum(self.stack.kept(context))

    def moved(self, context: int) -> int:
        """By attention, in one step: a cache is read, and a state is read and written."""
        kept = self.stack.kept(context)
        return self.batch * (sum(kept) + kept.state + kept.convolution)

    def decode_ms(self, context: int) -> float:
        """The time to move a step's bytes, which is what bounds decoding."""
        return (self.weights + self.moved(context)) / (self.bandwidth * 1e6)

    def longest(self, budget: int) -> int | None:
        over = _first(lambda context: self.bytes(context) > budget)
        return None if over is None else over - 1

    def parity(self) -> int | None:
        """The context from which attention moves as many bytes as the weights."""
        return _first(lambda context: self.moved(context) >= self.weights)

    def rows(self, name: str, context: int, budget: int) -> Iterator[Row]:
        kept, at = self.stack.kept(context), f"at {context:,} tokens and batch {self.batch:,}"
        step = "weights and attention" if self.weights else "attention alone"
        found = {
            "bytes": (self.bytes(context), f"{self.stack}, {at}"),
            "cache": (self.batch * (kept.cache + kept.window), f"16-bit, {at}"),
            "state": (self.batch * kept.state, f"32-bit, {at}"),
            "convolution": (self.batch * kept.convolution, f"16-bit, {at}"),
            "sequences": (budget // sum(kept), f"at {context:,} tokens"),
            "longest": (self.longest(budget), f"at batch {self.batch:,}"),
            "decode": (self.decode_ms(context), f"ms to move the {step} at {self.bandwidth:,g} GB/s, {at}"),
        }
        if self.weights:
            detail = f"tokens from which attention outweighs the weights, at batch {self.batch:,}"
            found["parity"] = self.parity(), detail
        for quantity, (value, detail) in found.items():
            yield make_row(name, quantity, value, "calculated", detail)


def _first(holds: Callable[[int], bool]) -> int | None:
    """The shortest context at which it does, if it goes on holding from there. None if there is none."""
    return 1 + bisect_left(range(1, _ENDLESS), True, key=holds) if holds(_ENDLESS) else None
