"""Running an experiment in this process, within a time limit."""

import gc
import sys
import time
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from ...core.experiments import experiment
from ...core.runs import Config, InputError, Result, Steps, out_of_memory
from ...core.runs.background import fork_safe_lock

RUN_SECONDS = 900
Compute = Callable[[str, Config], Steps]
_importing = fork_safe_lock()


def load(module: str) -> ModuleType:
    """Import in turns: threads that import torch's circular modules at once can each see half of them."""
    with _importing:
        if module not in sys.modules:
            import_module(module)
            gc.freeze()  # or every full collection walks all of torch, in the middle of someone's click
        return import_module(module)


def here(name: str, config: Config, seconds: float = RUN_SECONDS) -> Steps:
    """The experiment's steps, ended after `seconds` of its own with what there is by then."""
    deadline, last = time.monotonic() + seconds, None
    try:
        load(experiment(name).module)
        for step in experiment(name).steps(config):
            last = step if isinstance(step, Result) else last
            paused = time.monotonic()
            yield step
            deadline += time.monotonic() - paused
            if time.monotonic() > deadline:
                if last is None:
                    cause = f"the run passed this server's limit of {seconds:.0f} s"
                    raise InputError(f"{cause}; choose smaller sizes")
                yield last.noted(stopped=True)
                break
        return
    except Exception as error:
        if (refusal := out_of_memory(error)) is None:
            raise
    # Past the handler, the traceback no longer holds the run's tensors.
    gc.collect()
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    raise refusal
