"""The three forms and the kernel on the same input, each against the fp64 recurrence.

Run as a script, this is the process in which Triton's interpreter runs the kernel on a CPU.
"""

import json
import math
import os
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

import linlens
from linlens.core.configs.speed import AgreementConfig
from linlens.core.device import pick_device, provenance
from linlens.core.experiments import Progress, Steps
from linlens.core.experiments.throughput.inputs import Inputs, definition, scan
from linlens.core.experiments.throughput.measure import brief
from linlens.core.experiments.throughput.plan import Line, Shape
from linlens.core.mechanisms import MECHANISMS
from linlens.core.oracle import relative_error
from linlens.core.result import Result, Row
from linlens.core.state import State

FORMS = ("recurrent", "parallel", "chunked")
HEADS = 2
_MOST_SPANS = 64  # of tokens, in the error along the sequence


class Case:
    """One mechanism's input and its right answer. It is drawn on the CPU, so every device gets the same."""

    def __init__(self, config: AgreementConfig, name: str, device: torch.device) -> None:
        self.config, self.mechanism = config, MECHANISMS[name]
        dtype = getattr(torch, config.dtype)
        self.shape = Shape(1, HEADS, config.dim, dtype, device, config.seed)
        inputs = Inputs(Shape(1, HEADS, config.dim, dtype, torch.device("cpu"), config.seed), config.length)
        given = {"q": inputs.q, "k": inputs.k, "v": inputs.v, **inputs.extras(self.mechanism)}
        self.right = definition(self.mechanism)(**given)
        self.given = {name: x.to(device) for name, x in given.items()}

    def row(self, form: str, backend: str) -> Row:
        line = Line("prefill", self.mechanism, backend, form, self.config.chunk)
        if reason := line.obstacle(self.shape):
            return _row(self.mechanism.name, form, backend, "skipped", reason)
        try:
            out, state = scan(self.mechanism, form=form, chunk=line.chunk, backend=backend)(**self.given)
            errors = self._errors(out.cpu(), state)
        except Exception as error:
            return _row(self.mechanism.name, form, backend, "failed", brief(error))
        if not math.isfinite(errors["error"] + errors["state_error"]):
            return _row(self.mechanism.name, form, backend, "failed", "the output or the state is not finite")
        interpreted = backend == "triton" and not out.is_cuda
        return _row(self.mechanism.name, form, backend, "ok") | errors | {"interpreted": interpreted}

    def _errors(self, out: Tensor, state: State) -> Row:
        right, right_state = self.right
        span = math.ceil(self.config.length / _MOST_SPANS)
        spans = zip(out.split(span, dim=2), right.split(span, dim=2), strict=True)
        states = (
            relative_error(x, y)
            for x, y in zip(state, right_state, strict=True)
            if x is not None and y is not None
        )
        return {
            "error": _short(relative_error(out, right)),
            "state_error": _short(max(states)),
            "along": {"span": span, "errors": [_short(relative_error(*pair)) for pair in spans]},
        }


def steps(config: AgreementConfig) -> Steps:
    device, rows = pick_device(config.device), []
    for done, name in enumerate(config.mechanisms):
        progress = Progress(f"Running {MECHANISMS[name].label} each way", done / len(config.mechanisms))
        yield progress
        case = Case(config, name, device)
        for form, backend in [
            *((form, "torch") for form in FORMS),
            *[("chunked", "triton")] * (device.type == "cuda"),
        ]:
            yield progress
            rows.append(case.row(form, backend))
    if device.type != "cuda":
        yield _result(config, device, rows)
        rows += yield from _interpreted(config)
    yield _result(config, device, rows)


def _row(mechanism: str, form: str, backend: str, status: str, reason: str | None = None) -> Row:
    blank = {"interpreted": False, "error": None, "state_error": None, "along": None}
    return {
        "mechanism": mechanism,
        "form": form,
        "backend": backend,
        "status": status,
        "reason": reason,
        **blank,
    }


def _short(x: float) -> float:
    return float(f"{x:.3g}")


def _result(config: AgreementConfig, device: torch.device, rows: list[Row]) -> Result:
    dtype = getattr(torch, config.dtype)
    made = provenance(device, dtype, config.seed, (row["backend"] for row in rows if row["status"] == "ok"))
    flat = [{key: value for key, value in row.items() if key != "along"} for row in rows]
    extra = {"along": [row["along"] for row in rows], "roundoff": torch.finfo(dtype).eps / 2}
    return Result("agreement", config.to_dict(), made, flat, extra)


def _interpreted(config: AgreementConfig) -> Generator[Progress, None, list[Row]]:
    """The kernel's rows from a second process, because Triton picks its interpreter once, at import."""

    def without(status: str, reason: str) -> list[Row]:
        return [_row(name, "chunked", "triton", status, reason) for name in config.mechanisms]

    if find_spec("triton") is None:
        return without("skipped", "Triton is not installed; it is for Linux only")
    if not config.interpret:
        return without("skipped", "there is no GPU, and the interpreter is switched off")
    if config.dtype == "bfloat16":
        return without("skipped", "Triton's interpreter cannot multiply in bfloat16; try float16")
    home = [str(Path(linlens.__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
    env = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(filter(None, home))}
    command = [sys.executable, "-P", "-m", __name__, json.dumps(config.to_dict())]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            while True:
                yield Progress("Running the kernel in Triton's interpreter")
                with suppress(subprocess.TimeoutExpired):
                    out, errors = child.communicate(timeout=0.25)
                    break
        finally:
            child.kill()
    if child.returncode:
        return without(
            "failed", f"the interpreter stopped: {(errors.strip().splitlines() or ['killed'])[-1][:160]}"
        )
    return json.loads(out.splitlines()[-1])


if __name__ == "__main__":
    asked = AgreementConfig.parse(json.loads(sys.argv[1]))
    print(
        json.dumps(
            [Case(asked, name, torch.device("cpu")).row("chunked", "triton") for name in asked.mechanisms]
        )
    )
