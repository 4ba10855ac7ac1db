"""The three forms and the kernel on the same input, each against the fp64 recurrence."""

import torch

from ...mechanisms.table import MECHANISMS
from ...runs.device import pick_device, provenance
from ...runs.progress import Progress, Steps
from ...runs.result import Result, Row
from ..options import beta_used
from ..throughput.plan import BETA
from .case import Case
from .config import AgreementConfig
from .interpreter import interpreted_rows

FORMS = ("recurrent", "parallel", "chunked")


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
        rows += yield from interpreted_rows(config)
    yield _result(config, device, rows)


def _result(config: AgreementConfig, device: torch.device, rows: list[Row]) -> Result:
    dtype = getattr(torch, config.dtype)
    made = provenance(device, dtype, config.seed, (row["backend"] for row in rows if row["status"] == "ok"))
    made |= beta_used(config.mechanisms, BETA)
    flat = [{key: value for key, value in row.items() if key != "along"} for row in rows]
    extra = {"along": [row["along"] for row in rows], "roundoff": torch.finfo(dtype).eps / 2}
    return Result("agreement", config.to_dict(), made, flat, extra)
