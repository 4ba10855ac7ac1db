"""Changes to Triton's autotuner, which only fla uses. Left alone it would take an hour here."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

os.environ["FLA_CACHE_RESULTS"] = "0"  # a choice kept on disk would outlive the shape that it was made for
_tune, _launch, _prune = Autotuner.run, JITFunction.run, Autotuner.prune_configs
_choices: dict[Hashable, dict[Any, Any]] = defaultdict(dict)


def only_compile(worker: int, workers: int) -> None:
    """Until `time_briefly`, this process launches nothing, and only compiles its part of the kernels."""

    def run(kernel: JITFunction, *arguments: Any, **keywords: Any) -> None:
        settings = sorted((name, x) for name, x in keywords.items() if type(x) is int and name != "T")
        if zlib.crc32(f"{kernel.fn.__name__}{settings}".encode()) % workers == worker:
            _launch(kernel, *arguments, **keywords | {"warmup": True})

    JITFunction.run = run
    Autotuner.do_bench = property(lambda _: lambda call, quantiles: call() or [0.0] * len(quantiles))


def tune_for(key: Hashable | None) -> None:
    """Tune afresh for each key: fla would keep for few heads what it chose for many. None tunes nothing."""

    def run(tuner: Autotuner, *arguments: Any, **keywords: Any) -> Any:
        tuner.cache = _choices[tuner, key]
        return _tune(tuner, *arguments, **keywords)

    Autotuner.run = run
    Autotuner.prune_configs = _prune if key else lambda tuner, keywords: _prune(tuner, keywords)[:1]


def time_briefly() -> None:
    """Each configuration gets the fastest of three calls, where Triton would spend an eighth of a second."""

    def bench(call: Callable[[], None], quantiles: list[float]) -> list[float]:
        call()
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(4)]
        torch.cuda._sleep(1_000_000)  # lets the host get ahead, so that its launch time is not measured
        marks[0].record()
        for mark in marks[1:]:
            call()
            mark.record()
        marks[-1].synchronize()
        return [min(a.elapsed_time(b) for a, b in pairwise(marks))] * len(quantiles)

    JITFunction.run = _launch
    Autotuner.do_bench = property(lambda _: bench)
