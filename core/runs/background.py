"""Progress and cancelling for calls that cannot yield, such as a download or a model's forward pass."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from .progress import Progress, Working

T = TypeVar("T")
Report = Callable[[Progress], None]

_TICK = 0.25
_GRACE = 3.0  # seconds that a cancel waits for the work to reach its next report


class _Cancelled(BaseException):
    """Not an Exception, so that no library on the way catches it and retries."""


def in_background(work: Callable[[Report], T], first: Progress) -> Working[T]:
    """Run `work` in a thread, yielding what it last reported. Once closed, its next report stops it."""
    latest, cancelled = first, False
    outcome: Future[T] = Future()

    def report(progress: Progress) -> None:
        nonlocal latest
        if cancelled:
            raise _Cancelled
        latest = progress

    def run() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        thread.join(_TICK)
        while thread.is_alive():
            yield latest
            thread.join(_TICK)
        return outcome.result()
    finally:
        cancelled = True
        thread.join(_GRACE)


def fork_safe_lock() -> Any:
    """A lock that a fork waits for. A child that inherited it from another thread could never take it."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
