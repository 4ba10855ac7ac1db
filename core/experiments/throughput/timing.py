"""Clocks. A sample is a burst of calls, back to back as in a model, between two synchronisations."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch

BURST_SECONDS = 0.003
MOST_CALLS = 200  # in a burst
LEAST_SAMPLES, MOST_SAMPLES = 3, 15
ENOUGH_SECONDS = 0.04  # of samples, once there are the least
_CPU_CACHE_BYTES = 32 * 2**20
_MOST_COPIES = 128

Call = Callable[[], Any]
Context = Callable[[], AbstractContextManager[Any]]


class Sample(NamedTuple):
    """Seconds for one call: until its work is done, and until the host has handed it over."""

    seconds: float
    host: float


class Ring:
    """Calls `call(0)`, `call(1)`, … in a circle, each on its own copy of the inputs, and holds the outputs.

    So each call reads and writes memory that has left the cache, as the layers of a model do.
    """

    def __init__(self, call: Callable[[int], Any], size: int) -> None:
        self.call, self.size = call, size
        self.held: list[Any] = [None] * size
        self.turn = 0

    def __call__(self) -> None:
        self.turn = i = (self.turn + 1) % self.size
        self.held[i] = None
        self.held[i] = self.call(i)


def copies_needed(nbytes: int, device: torch.device) -> int:
    """How many sets of `nbytes` overflow the last-level cache three times."""
    held = _CPU_CACHE_BYTES
    if device.type == "cuda":
        held = torch.cuda.get_device_properties(device).L2_cache_size
    return min(_MOST_COPIES, math.ceil(3 * held / nbytes))


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def burst(call: Call, calls: int, device: torch.device) -> Sample:
    if device.type != "cuda":
        seconds = _loop(call, calls)
        return Sample(seconds, seconds)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize(device)
    if calls > 1:
        call()  # so that the first timed launch overlaps with work, like the others
    start.record()
    host = _loop(call, calls)
    end.record()
    end.synchronize()
    return Sample(start.elapsed_time(end) / 1e3 / calls, host)


def _loop(call: Call, calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - began) / calls


def samples(call: Call, device: torch.device, context: Context = nullcontext) -> Iterator[Sample]:
    """Samples of a call that is already warm. `context` is entered for each burst, outside the clock."""
    calls, count, spent = 1, 0, 0.0
    while count < LEAST_SAMPLES or (count < MOST_SAMPLES and spent < ENOUGH_SECONDS):
        with context():
            sample = burst(call, calls, device)
        wanted = min(MOST_CALLS, math.ceil(BURST_SECONDS / max(sample.seconds, 1e-7)))
        if wanted > 2 * calls:  # too short a burst times the wait for its first launch
            calls = wanted
            continue
        count, spent = count + 1, spent + sample.seconds * calls
        yield sample


def copy_rate(device: torch.device) -> float:
    """Bytes read plus bytes written in a second by a copy too large for the cache. It sets the floor."""
    source = torch.rand(2**27 if device.type == "cuda" else 2**24, device=device)
    target = source.clone()
    best = min(sample.seconds for sample in samples(lambda: target.copy_(source), device))
    return 2 * source.nbytes / best
