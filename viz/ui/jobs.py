"""The device's queue. Each run has its own thread, since torch's grad and autocast modes are per thread."""

import asyncio
import contextvars
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ...core.runs import InputError, Progress, Result, Steps

MOST_JOBS = 100
ABANDONED_SECONDS = 15.0  # a run that nobody has looked at for this long lost its visitor
REDRAW_SECONDS = 0.5
ALONE = "alone"  # the lane of a run that shares the device with no other
TRAINING = "training"
KEEP_SECONDS = 2.0  # how long a cancelled run is given to hand over its last points
LONG_SECONDS = 5.0  # after this, a run is taken to be a long one
MOST_ASIDE = 2  # long runs that leave their lanes to others
SLICE_SECONDS = 1.0  # for which a timing run keeps the device while others wait
_RUNS = {ALONE: "timing", TRAINING: "training"}  # any other lane is named after its tab

Render = Callable[[Result], Any]
log = logging.getLogger("linlens")


@dataclass(frozen=True)
class Update:
    progress: Progress
    output: Any = None  # the newest result as `render` made it, if the listener has not had it yet


class Job:
    """One run. Its thread writes these fields, and `watch` reads them."""

    def __init__(self, lane: str | None, pauses: bool) -> None:
        self.lane = lane
        self.pauses = pauses and lane == ALONE  # it does nothing between its steps, so others can go there
        self.progress = Progress("Starting")
        self.output: Any = None
        self.error: InputError | None = None
        self.finished = False  # the thread is done
        self.complete = False  # and the run went to its end
        self.cancelled = False
        self.kept_until = 0.0  # a cancelled run's result is wanted until then
        self.seen = time.monotonic()
        self.began: float | None = None
        self.holding: float | None = None  # since when it has the device

    def cancel(self, keep: bool = False) -> None:
        self.kept_until, self.cancelled = keep * (time.monotonic() + KEEP_SECONDS), True

    @property
    def unwanted(self) -> bool:
        return self.cancelled or time.monotonic() - self.seen > ABANDONED_SECONDS

    @property
    def long(self) -> bool:
        """Whether it has begun, and will probably not end soon."""
        return self.began is not None and (not self.short or time.monotonic() - self.began > LONG_SECONDS)

    @property
    def short(self) -> bool:
        """By its kind."""
        return self.lane not in (ALONE, TRAINING)

    async def watch(self) -> AsyncIterator[Update]:
        """Updates until the run ends, at least one a second. Leaving early cancels the run."""
        sent_output, sent_progress, sent_at = None, None, time.monotonic()
        try:
            while not self.cancelled or time.monotonic() < self.kept_until:
                self.seen = now = time.monotonic()
                finished, output, progress = self.finished, self.output, self.progress
                if finished and self.error is not None:
                    raise self.error
                fresh = output is not sent_output
                if fresh or now - sent_at > (0.25 if progress != sent_progress else 1.0):
                    sent_output, sent_progress, sent_at = output, progress, now
                    yield Update(progress, output if fresh else None)
                if finished:
                    return
                await asyncio.sleep(0.01)
        finally:
            self.cancelled = True


class Queue:
    """First come, first served. Runs in one lane take turns; a run with no lane never waits.

    No long run holds up short ones: it steps aside from its lane, or if it measures time, pauses for them.
    A job leaves the queue only when its thread is done, so a cancelled run holds the device until it stops.
    """

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._jobs)

    def start(self, lane: str | None, steps: Callable[[], Steps], render: Render, pauses: bool = True) -> Job:
        job = Job(lane, pauses)
        with self._changed:
            if len(self._jobs) >= MOST_JOBS:
                raise InputError(f"the server is busy with {MOST_JOBS} runs; try again in a minute")
            self._jobs.append(job)
        context = contextvars.copy_context()  # ZeroGPU reads the visitor's quota token from it
        threading.Thread(target=context.run, args=(self._work, job, steps, render), daemon=True).start()
        return job

    def _work(self, job: Job, steps: Callable[[], Steps], render: Render) -> None:
        try:
            if self._wait_turn(job):
                _consume(job, self._giving_way(job, steps()), render)
        except InputError as error:
            job.error = InputError(*error.args)  # less its traceback, which holds the run's tensors
        except Exception as error:
            log.exception("a run failed")
            cause = f"the run failed with {type(error).__name__}"
            job.error = InputError(f"{cause}; the server's log has the details")
        finally:
            with self._changed:
                self._jobs.remove(job)
                self._changed.notify_all()
            job.finished = True

    def _giving_way(self, job: Job, steps: Steps) -> Steps:
        with closing(steps):
            for step in steps:
                yield step
                if job.pauses and not self._give_way(job):
                    yield job.progress  # it was cancelled in the pause, and ends without another step

    def _give_way(self, job: Job) -> bool:
        """Once its slice is over, a timing run goes behind the short runs that are waiting."""
        with self._changed:
            waiting = any(other.short and other.lane is not None for other in self._jobs)
            if not waiting or time.monotonic() - (job.holding or 0) < SLICE_SECONDS:
                return True
            self._jobs.remove(job)
            self._jobs.append(job)
            job.holding = None
            self._changed.notify_all()
        progress = job.progress
        wanted = self._wait_turn(job)
        job.progress = progress
        return wanted

    def _wait_turn(self, job: Job) -> bool:
        with self._changed:
            while not job.unwanted:
                if not (ahead := self._ahead(job)):
                    job.progress, job.holding = Progress("Running"), time.monotonic()
                    job.began = job.began or job.holding
                    return True
                lane = max(ahead, key=lambda other: other.long).lane or ""
                message = f"{'Paused' if job.began else 'Waiting'} for a {_RUNS.get(lane, lane.title())} run"
                job.progress = Progress(f"{message}: number {len(ahead)} in the queue")
                self._changed.wait(0.25)
            job.cancelled = True
        return False

    def _ahead(self, job: Job) -> list[Job]:
        """Whom `job` waits for: those that it cannot run beside, and that run or came before it."""
        long = [other for other in self._jobs if other.long and other.lane is not None]
        aside = [other for other in long if other.short][:MOST_ASIDE]

        def holds_up(other: Job, earlier: bool) -> bool:
            if other is job or None in (job.lane, other.lane):
                return False
            if ALONE not in (job.lane, other.lane):
                return job.lane == other.lane and other not in aside and (earlier or bool(other.holding))
            if other.holding:
                return True
            if job.short:  # a timing run that is itself stuck behind a long run holds up no short one
                return earlier and all(each is other for each in long)
            if other.began:  # it has paused, but only for short runs
                return True
            return earlier and (other.short or not job.began)

        place = self._jobs.index(job)
        return [other for at, other in enumerate(self._jobs) if holds_up(other, at < place)]


def _consume(job: Job, steps: Steps, render: Render) -> None:
    """Results are rendered here, between steps, so that drawing never overlaps the run's own timing.

    A result that another step follows is a part. It is marked as stopped, since it may be the last one seen.
    """
    pending, due = None, time.monotonic() + REDRAW_SECONDS
    with closing(steps):
        for step in steps:
            ending = job.unwanted
            if ending and isinstance(step, Result):
                pending = step
            now = time.monotonic()
            if pending is not None and (now < job.kept_until if ending else now >= due):
                job.output, pending = render(pending.noted(stopped=True)), None
                due = time.monotonic() + REDRAW_SECONDS
            if ending:
                return
            if isinstance(step, Progress):
                job.progress = step
            else:
                pending = step
    if pending is not None:
        job.output = render(pending)
    job.complete = True
