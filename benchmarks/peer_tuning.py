"""Changes to Triton's autotuner, which only the peer uses, so that many processes can tune side by side."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner

from linlens.core import timing


def take_turns(turn: Any) -> None:
    """Compile beside the other processes, but time only while holding the lock `turn`."""

    def bench(call: Callable[[], None], quantiles: list[float]) -> list[float]:
        call()
        with turn:
            torch.cuda._sleep(1_000_000)  # lets the host get ahead, so that its launch time is not measured
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            for _ in range(timing.LEAST_SAMPLES):
                call()
            end.record()
            end.synchronize()
        return [start.elapsed_time(end)] * len(quantiles)

    Autotuner.do_bench = property(lambda _: bench)


def search_by_axis() -> None:
    """Try a kernel's configurations one setting at a time, which compiles about a quarter of them."""
    prune = Autotuner.prune_configs

    def search(tuner: Autotuner, keywords: dict[str, Any]) -> list[Any]:
        arguments = tuple(tuner.nargs.values())
        timed = cache(lambda config: tuner._bench(*arguments, config=config, **keywords)[0])
        return [descend(prune(tuner, keywords), timed)]

    Autotuner.prune_configs = search


def descend(configs: list[Any], timed: Callable[[Any], float]) -> Any:
    """From the largest tiles with four warps, move to the fastest neighbour until none is faster."""
    best = min(reversed(configs), key=lambda c: (abs(c.num_warps - 4), abs(c.num_stages - 3)))
    while True:
        before = best
        for axis in best.all_kwargs():
            fixed = {name: value for name, value in best.all_kwargs().items() if name != axis}
            best = min((c for c in configs if fixed.items() <= c.all_kwargs().items()), key=timed)
        if best is before:
            break
    # Some kernels list a few hand-picked configurations instead of a grid.
    return min(configs, key=timed) if len(configs) <= 6 or timed(best) == float("inf") else best
