"""Each form and the kernel on the same input, against the definition in fp64; and the checks of a rule."""

import torch

from ...mechanisms.table import MECHANISMS
from ...runs import Progress, Result, Row, Steps
from ...runs.device import pick_device, provenance
from ..options import beta_used
from ..throughput.plan import BETA
from .case import Case
from .checks import checks
from .config import AgreementConfig
from .interpreter import interpreted_rows


def steps(config: AgreementConfig) -> Steps:
    device = pick_device(config.device)
    rows: list[Row] = []
    checked: list[Row] = []
    kernels = [name for name in config.mechanisms if "triton" in MECHANISMS[name].backends]
    for done, name in enumerate(config.mechanisms):
        progress = Progress(f"Running {MECHANISMS[name].label} each way", done / len(config.mechanisms))
        yield progress
        checked += checks(config, name)
        ways = [(form, "torch") for form in MECHANISMS[name].forms]
        case = Case(config, name, device)
        for way in ways + [("chunked", "triton")] * (device.type == "cuda" and name in kernels):
            yield progress
            rows.append(case.row(*way))
    if device.type != "cuda" and kernels:
        yield _result(config, device, rows, checked)
        rows += yield from interpreted_rows(config, kernels)
    yield _result(config, device, rows, checked)


def _result(config: AgreementConfig, device: torch.device, rows: list[Row], checked: list[Row]) -> Result:
    """A rule that fails a check fails in every form, however well those agree."""
    dtype, ran = getattr(torch, config.dtype), (row["backend"] for row in rows if row["status"] != "skipped")
    made = provenance(device, dtype, config.seed, ran) | beta_used(config.mechanisms, BETA)
    failed = [x for x in reversed(checked) if x["status"] != "ok"]
    faults = {x["mechanism"]: {"status": "failed", "reason": x["reason"]} for x in failed}
    flat = [row | (faults.get(row["mechanism"], {}) if row["status"] == "ok" else {}) for row in rows]
    extra = {"along": [row.pop("along") for row in flat], "roundoff": torch.finfo(dtype).eps / 2}
    return Result("agreement", config.to_dict(), made, flat, extra | {"checks": checked})
