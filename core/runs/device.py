"""The device that an experiment runs on, its CUDA graphs, and the record of how it ran."""

import platform
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from .errors import InputError, OptionName
from .version import stamp

_CAPTURE_MODE = "thread_local"  # in the default mode, another visitor's run would break a capture


def pick_device(name: str = "auto") -> torch.device:
    """ "auto" is the CUDA GPU if there is one. Call this inside a run: on ZeroGPU only a run has the GPU."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(OptionName("device"), " is cuda, but PyTorch finds no CUDA GPU; use cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"CPU ({_processor()}, {threads} thread{'s' * (threads > 1)})"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def provenance(
    device: torch.device, dtype: torch.dtype, seed: int, backends: Iterable[str], training: str = "untrained"
) -> dict[str, Any]:
    """How a result was made. `backends` are those that ran; `training` is untrained, fitted or trained."""
    versions = {"torch": str(torch.__version__)}
    ran = sorted(set(backends))
    if "triton" in ran:
        versions["triton"] = metadata.version("triton")
    return {
        "backend": " + ".join(ran),
        "device": device_name(device),
        "dtype": str(dtype).removeprefix("torch."),
        "seed": seed,
        "training": training,
        **stamp(**versions),
    }


def captured(call: Callable[[], Any], calls: int, device: torch.device) -> torch.cuda.CUDAGraph:
    """`calls` calls as one CUDA graph, whose replay leaves the host out. Making it runs 1 + `calls`."""
    graph, stream = torch.cuda.CUDAGraph(), _capture_stream(device)
    torch.cuda.synchronize(device)
    # This outer context restores the caller's stream even if the capture fails.
    with torch.cuda.stream(stream):
        call()  # libraries set up a workspace for each stream, which they may not do during a capture
        try:
            with torch.cuda.graph(graph, stream=stream, capture_error_mode=_CAPTURE_MODE):
                for _ in range(calls):
                    call()
        except BaseException:
            _free_the_generator(device)
            raise
    graph.replay()
    torch.cuda.synchronize(device)
    return graph


def _free_the_generator(device: torch.device) -> None:
    """After a failed capture, PyTorch refuses to draw random numbers on the GPU until another succeeds."""
    graph, x = torch.cuda.CUDAGraph(), torch.empty(1, device=device)
    graph.capture_begin(capture_error_mode=_CAPTURE_MODE)
    x.zero_()
    graph.capture_end()


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
