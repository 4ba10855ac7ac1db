"""Memory, measured: the most that a call holds at once, and how much there is to spare."""

from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar

import torch

from ...runs.memory import available_bytes

T = TypeVar("T")
MOST_HOST_BYTES = 3 * 2**30


def peak_bytes(call: Callable[[], T], device: torch.device) -> tuple[T, int]:
    """What `call` returns, and the most bytes that it held from PyTorch's allocator, outputs included."""
    if device.type != "cuda":
        return _cpu_peak(call)
    torch.cuda.synchronize(device)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    result = call()
    torch.cuda.synchronize(device)
    return result, torch.cuda.max_memory_allocated(device) - before


def _cpu_peak(call: Callable[[], T]) -> tuple[T, int]:
    # The CPU allocator keeps no statistics, but it reports to the profiler. The legacy profiler is the one
    # that watches this thread alone, prints nothing, and leaves the GPU's tracing hooks uninstalled.
    from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig

    settings = ProfilerConfig(ProfilerState.CPU, False, True, False, False, False, _ExperimentalConfig())
    torch.autograd._enable_profiler_legacy(settings)
    try:
        result = call()
    finally:
        threads = torch.autograd._disable_profiler_legacy()
    changes = (event.cpu_memory_usage() for events in threads for event in events)
    return result, max(accumulate(changes, initial=0))


def spare_bytes(device: torch.device) -> int:
    """What a run may take. At most half of a host's memory, since running out there kills the process."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(0.9 * (torch.cuda.mem_get_info()[0] + cached))
    return min(available_bytes() // 2, MOST_HOST_BYTES)
