"""Changes to Triton's autotuner, which only fla uses."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner

from linlens.core.experiments.throughput import timing

os.environ["FLA_CACHE_RESULTS"] = "0"  # a choice kept on disk would outlive the shape that it was made for
_run = Autotuner.run
_choices: dict[Hashable, dict[Any, Any]] = defaultdict(dict)


def tune_for(shape: tuple[int, int, int, int]) -> None:
    """Tune afresh for each B, H and D. Left alone, fla keeps for few heads what it chose for many."""
    B, H, _, D = shape

    def run(tuner: Autotuner, *arguments: Any, **keywords: Any) -> Any:
        tuner.cache = _choices[tuner, B, H, D]
        return _run(tuner, *arguments, **keywords)

    Autotuner.run = run


def take_turns(turn: Any) -> None:
    """Compile beside the other processes, but time only while holding the lock `turn`."""

    def bench(call: Callable[[], None], quantiles: list[float]) -> list[float]:
        call()
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(timing.LEAST_SAMPLES + 1)]
        with turn:
            torch.cuda._sleep(1_000_000)  # lets the host get ahead, so that its launch time is not measured
            marks[0].record()
            for mark in marks[1:]:
                call()
                mark.record()
            marks[-1].synchronize()
        # The fastest, since another process's first call can still fall among these.
        return [min(a.elapsed_time(b) for a, b in pairwise(marks))] * len(quantiles)

    Autotuner.do_bench = property(lambda _: bench)
