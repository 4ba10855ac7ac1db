import asyncio
import re
import threading
import time

import pytest
import torch

from linlens.core.experiments import Experiment
from linlens.core.experiments.throughput import timing
from linlens.core.runs.errors import InputError
from linlens.core.runs.progress import Progress
from linlens.core.runs.result import Result
from linlens.viz.ui import compute, host, jobs
from linlens.viz.ui.jobs import ALONE, TRAINING, Queue

RESULT = Result("recall", {}, {}, [{"mechanism": "elu"}])


class Gate:
    """A run that is stuck inside one step until it is opened."""

    def __init__(self, queue, lane):
        self.entered, self.opened = threading.Event(), threading.Event()
        self.job = queue.start(lane, self.steps, lambda result: result)

    def steps(self):
        self.entered.set()
        assert self.opened.wait(30)
        yield RESULT


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def outputs(job):
    async def collect():
        return [update.output async for update in job.watch() if update.output is not None]

    return asyncio.run(collect())


def test_a_timing_run_has_the_device_alone_and_others_see_their_place():
    queue = Queue()
    first, beside, timing, later = (Gate(queue, lane) for lane in ("a", "b", ALONE, "c"))
    assert first.entered.wait(30) and beside.entered.wait(30)
    until(lambda: "number 2 in the queue" in timing.job.progress.message)
    until(lambda: "number 1 in the queue" in later.job.progress.message)
    first.opened.set()
    beside.opened.set()
    assert timing.entered.wait(30)
    assert not later.entered.wait(0.3)
    timing.opened.set()
    later.opened.set()
    assert outputs(later.job) == [RESULT]


def test_a_cancelled_run_holds_the_device_until_it_has_stopped():
    queue = Queue()
    first, second = Gate(queue, "a"), Gate(queue, "a")
    assert first.entered.wait(30)
    first.job.cancelled = True
    assert not second.entered.wait(0.4)
    first.opened.set()
    second.opened.set()
    assert outputs(second.job) == [RESULT]
    assert first.job.output is None


def test_a_run_that_nobody_watches_is_ended(monkeypatch):
    monkeypatch.setattr(jobs, "ABANDONED_SECONDS", 0.05)
    queue = Queue()
    job = queue.start("a", lambda: iter(lambda: Progress("for ever"), None), lambda result: result)
    until(lambda: job.finished)
    assert not job.complete and len(queue) == 0


def test_a_full_queue_refuses(monkeypatch):
    monkeypatch.setattr(jobs, "MOST_JOBS", 1)
    queue = Queue()
    gate = Gate(queue, "a")
    with pytest.raises(InputError, match="busy"):
        Gate(queue, "a")
    gate.opened.set()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: torch.empty(2**58), "ran out of memory"),
        (lambda: {}["a visitor's words"], "^the run failed with KeyError; the server's log has the details$"),
    ],
)
def test_a_failed_run_leaves_the_host_serving(monkeypatch, fault, message):
    monkeypatch.setattr(Experiment, "steps", lambda _, config: iter([fault() if config.seed else RESULT]))
    server = host.Host()
    with pytest.raises(InputError, match=message):
        outputs(server.start("recall", server.admit("recall", {"seed": 1}), lambda result: result))
    assert outputs(server.start("recall", server.admit("recall", {}), lambda result: result)) == [RESULT]


def test_a_run_past_the_time_limit_keeps_what_it_has(monkeypatch):
    monkeypatch.setattr(Experiment, "steps", lambda *_: iter([RESULT, Progress("never reached")]))
    assert list(compute.here("recall", None, seconds=-1))[-1].provenance == {"stopped": True}
    monkeypatch.setattr(Experiment, "steps", lambda *_: iter([Progress("nothing yet"), RESULT]))
    with pytest.raises(InputError, match="passed this server's limit"):
        list(compute.here("recall", None, seconds=-1))


def test_short_runs_pass_a_timing_run_that_waits_behind_training():
    queue = Queue()
    training = Gate(queue, TRAINING)
    assert training.entered.wait(30)
    timing, short, second = (Gate(queue, lane) for lane in (ALONE, "memory", TRAINING))
    assert short.entered.wait(30)
    until(lambda: timing.job.progress.message.startswith("Waiting for a training run"))
    training.opened.set()
    assert not timing.entered.wait(0.3)  # the run that passed it still has the device
    short.opened.set()
    assert timing.entered.wait(30) and not second.entered.is_set()
    until(lambda: second.job.progress.message.startswith("Waiting for a timing run"))
    timing.opened.set()
    second.opened.set()


def test_a_part_is_marked_as_stopped_and_a_cancel_can_keep_the_last(monkeypatch):
    monkeypatch.setattr(jobs, "REDRAW_SECONDS", 60)
    reached = threading.Event()

    def steps():
        yield RESULT
        while True:
            reached.set()
            yield Progress("Working")

    job = Queue().start(None, steps, lambda result: result)
    assert reached.wait(30)
    job.cancel(keep=True)
    assert outputs(job) == [RESULT.noted(stopped=True)] and not job.complete


def test_a_long_run_steps_aside_from_its_lane_but_only_a_few_do(monkeypatch):
    monkeypatch.setattr(jobs, "LONG_SECONDS", 0.05)
    queue = Queue()
    *going, last = (Gate(queue, "memory") for _ in range(jobs.MOST_ASIDE + 2))
    assert all(each.entered.wait(30) for each in going) and not last.entered.wait(0.4)
    for each in (*going, last):
        each.opened.set()
    assert outputs(last.job) == [RESULT]


def test_short_runs_go_between_timed_calls_and_never_overlap_one(monkeypatch):
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0.01)
    server, events, burst, steps = host.Host(), [], timing.burst, Experiment.steps
    going, over = threading.Event(), threading.Event()

    def timed(*arguments):
        events.append("(")
        going.set()
        over.wait(0.02)  # so that the run outlasts the visitors
        sample = burst(*arguments)
        events.append(")")
        return sample

    def watched(experiment, config):
        if experiment.name == "throughput":
            yield from steps(experiment, config)
            return
        events.append("[")
        time.sleep(0.01)
        events.append("]")
        yield RESULT

    def start(name, **options):
        return server.start(name, server.admit(name, options), lambda result: result)

    monkeypatch.setattr(jobs, "ABANDONED_SECONDS", 600)
    monkeypatch.setattr(timing, "burst", timed)
    monkeypatch.setattr(Experiment, "steps", watched)
    long = start("throughput", lengths=list(range(8, 136, 4)), modes="prefill", device="cpu")
    assert going.wait(60)
    second, training = start("throughput"), start("train")
    for _ in range(4):
        assert [outputs(job) for job in [start("recall"), start("compare"), start("recall")]] == [
            [RESULT]
        ] * 3
    assert not long.finished and second.began is None and training.began is None
    second.cancel()
    training.cancel()
    over.set()
    assert len(outputs(long)[-1].rows) == 64 and long.complete
    told = "".join(events)
    for call in re.finditer(r"\(", told):
        assert told[call.end()] == ")" and told.count("[", 0, call.end()) == told.count("]", 0, call.end())
    assert told.count("(", told.index("["), told.rindex("]"))  # it went on meanwhile


def test_a_timing_run_that_is_cancelled_in_a_pause_keeps_its_part_and_times_no_more(monkeypatch):
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)
    queue, taken = Queue(), []

    def steps():
        while True:
            taken.append(None)
            yield RESULT

    job = queue.start(ALONE, steps, lambda result: result)
    until(lambda: taken)
    short = Gate(queue, "memory")
    assert short.entered.wait(30)
    until(lambda: job.progress.message.startswith("Paused for a Memory run"))
    before = len(taken)
    job.cancel(keep=True)
    assert outputs(job) == [RESULT.noted(stopped=True)] and len(taken) == before
    short.opened.set()


def test_a_pause_does_not_count_against_a_timing_runs_seconds(monkeypatch):
    clock, now = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + clock[0])
    config = host.Host().admit("throughput", {"lengths": [8, 16], "modes": "prefill", "device": "cpu"})
    for step in compute.here("throughput", config):
        last, clock[0] = step, clock[0] + 1000
    assert [row["status"] for row in last.rows] == ["ok"] * 4 and "stopped" not in last.provenance
