"""A run's memory of each line, from which it decides whether the next point fits in time and in memory."""

import time
from collections import defaultdict
from typing import NamedTuple

from ...attention.torch_backend import CHUNK
from ...runs import Row, brief, out_of_memory, units
from . import timing
from .config import ThroughputConfig
from .footprint import spare_bytes
from .inputs import CHECKED, Inputs
from .jobs import jobs
from .measure import Measuring, measure
from .plan import Line, Shape

FIRST_LENGTH = {"cpu": 64, "cuda": 256}
_FIRST_BYTES = {"cpu": 2**27, "cuda": 2**33}  # a line that would take more there starts shorter
LONGEST_LEAP = 8  # no cost is predicted further than this many times a measured length
SLOW_FORM_FRACTION = 0.1  # of `call_seconds`, for the recurrent and parallel forms, whose trend shows early
_CHECK_BYTES = 3072  # for each token, at most, in the fp64 check of one head


class Cost(NamedTuple):
    length: int
    seconds: float
    peak_bytes: int


class Bench:
    def __init__(self, config: ThroughputConfig, shape: Shape) -> None:
        self.config, self.shape = config, shape
        self._spent = 0.0  # seconds of its own work, which leaves out any pause between its steps
        self._rows: dict[tuple[Line, int], Row] = {}
        self._costs: dict[Line, Cost] = {}
        self._beaten: dict[Line, set[str]] = defaultdict(set)
        self._failures: dict[Line, list[Row]] = defaultdict(list)
        self._inputs: Inputs | None = None

    def point(self, line: Line, length: int) -> Measuring:
        """The measured columns of a row. Ask for a line's lengths in rising order."""
        if (line, length) not in self._rows:
            self._rows[line, length] = yield from self._counted(line, self._approach(line, length))
        return self._rows[line, length]

    def _counted(self, line: Line, work: Measuring) -> Measuring:
        while True:
            # fla's tuning must not cost the other lines their turn.
            began, counts = time.monotonic(), line.backend != "fla" or line in self._costs
            try:
                next(work)
            except StopIteration as finished:
                return finished.value
            finally:
                self._spent += counts * (time.monotonic() - began)
            yield

    def _approach(self, line: Line, length: int) -> Measuring:
        """Climb to `length` through unreported pilots, so that no call is begun whose cost is unknown."""
        if reason := line.obstacle(self.shape):
            return _skipped(reason)
        if len(self._failures[line]) >= 2 and line not in self._costs:  # a compile can take long to fail
            return self._failures[line][-1]
        while True:
            known = self._costs.get(line)
            step = min(length, known.length * LONGEST_LEAP if known else self._first(line))
            if reason := self._too_much(line, length, near=step == length) or self._too_much(line, step):
                return _skipped(reason)
            row = yield from self._attempt(line, step, pilot=step < length)
            if row["status"] == "failed":
                self._failures[line].append(row)
            if step == length or row["status"] != "ok":
                return row

    def _first(self, line: Line) -> int:
        length, most = FIRST_LENGTH[self.shape.device.type], _FIRST_BYTES[self.shape.device.type]
        while length > 2 and line.bytes_at_most(self.shape, length) > most:
            length //= 2
        return length

    def _too_much(self, line: Line, length: int, near: bool = True) -> str | None:
        """Why `length` is out of reach. Far from a measured length, only its inputs' bytes are sure."""
        if self._spent > self.config.run_seconds:
            return f"the run had used its {self.config.run_seconds:g} s (run_seconds)"
        needed = _untimed_bytes(line, self.shape, length)
        if self._inputs is None or self._inputs.length != length:
            self._inputs = None if near else self._inputs
            needed += 4 * self.shape.tensor_bytes(length)
        if near:
            if reason := self._too_slow(line, length):
                return reason
            needed += self._call_bytes(line, length)
        spare = spare_bytes(self.shape.device)
        reason = f"it would need about {units.size(needed)} of memory, over the {units.size(spare)} to spare"
        return reason if needed > spare else None

    def _too_slow(self, line: Line, length: int) -> str | None:
        if (known := self._costs.get(line)) is None:
            return None
        longer, wider = _growth(line, known, length)
        limit = self.config.call_seconds * (1 if line.form == line.mechanism.form else SLOW_FORM_FRACTION)
        if (seconds := known.seconds * longer * wider) <= limit:
            return None
        expected, most = units.duration(1e3 * seconds), units.duration(1e3 * limit)
        return f"a call at {length:,} tokens would take about {expected}, over the limit of {most}"

    def _call_bytes(self, line: Line, length: int) -> int:
        """The timed call's peak, scaled from the last length measured where there is one."""
        if (known := self._costs.get(line)) is None:
            return line.bytes_at_most(self.shape, length)
        longer, wider = _growth(line, known, length)
        # A KV cache's own form never holds all N × N weights, and a decode step holds nothing that grows.
        longer = 1 if line.job == "decode" else longer
        return int(known.peak_bytes * longer * (1 if line.mechanism.form == "parallel" else wider))

    def _attempt(self, line: Line, length: int, pilot: bool) -> Measuring:
        """The fastest of the line's kernels that gives the right answer."""
        rows = []
        try:
            if self._inputs is None or self._inputs.length != length:
                self._inputs = None
                self._inputs = Inputs(self.shape, length)
            ready = time.monotonic()
            found = jobs(line, self._inputs)
            setup = time.monotonic() - ready
        except Exception as error:
            return _broken(error)
        for kernel, job in found.items():
            if kernel not in self._beaten[line]:
                yield
                try:
                    row = yield from measure(line, job, self._inputs, pilot)
                except Exception as error:
                    row = _broken(error)
                rows.append({**row, "kernel": kernel})
        good = [row for row in rows if row["status"] == "ok"]
        if not good:
            return rows[0]
        best = min(good, key=lambda row: row["ms"])
        self._beaten[line] |= {row["kernel"] for row in good if _outclassed(row["ms"], best["ms"])}
        seconds = best["ms"] / 1e3
        if line.job == "decode" and self.shape.device.type == "cpu":
            seconds = max(seconds, setup / (1 + timing.LEAST_SAMPLES))  # the prefill dwarfs the step
        self._costs[line] = Cost(length, seconds, best["peak_bytes"])
        return best


def _growth(line: Line, known: Cost, length: int) -> tuple[float, float]:
    """By what factors the number of queries grows, and the number of keys that each meets."""
    return length / known.length, line.span(length) / line.span(known.length)


def _untimed_bytes(line: Line, shape: Shape, length: int) -> int:
    """What a point holds besides q, k, v and the timed call."""
    m, needed = line.mechanism, length * _CHECK_BYTES * (shape.group if line.job == "train" else 1)
    if m.pair_bytes(shape.dim, shape.dim):
        return needed
    features = m.features(shape.dim)
    if m.gate == "feature":  # in fp32: the timed gates, and those of the check
        needed += 8 * shape.batch * shape.heads * length * features
    if line.job == "decode":  # the prefill that makes the state
        prefill = Line("prefill", m, "torch").bytes_at_most(shape, min(length, CHUNK))
        return needed + 6 * shape.tensor_bytes(length) + prefill
    state = 8 * features * shape.dim  # the check makes one for each of its tokens
    each = 3 * state * shape.group if line.job == "train" else min(state, 2**24)
    return needed + min(length, CHECKED) * each


def _outclassed(ms: float, best: float) -> bool:
    """Whether a kernel can leave the race. In a short call the launch hides which is better."""
    return (best > 0.5 and ms > 2 * best) or (best > 3 and ms > 1.25 * best)


def _skipped(reason: str) -> Row:
    return {"status": "skipped", "reason": reason}


def _broken(error: Exception) -> Row:
    failed = {"status": "failed", "reason": brief(error)}
    return _skipped("it ran out of memory") if out_of_memory(error) else failed
