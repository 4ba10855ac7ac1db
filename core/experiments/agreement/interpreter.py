"""The kernel on a CPU, in Triton's interpreter. Run as a script, this is the second process."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from subprocess import PIPE

import torch

from ...mechanisms.table import MECHANISMS
from ...runs import Progress, Row, Working
from .case import Case, blank_row
from .config import AgreementConfig


def interpreted_rows(config: AgreementConfig, mechanisms: list[str]) -> Working[list[Row]]:
    """The kernel's rows from a second process, because Triton picks its interpreter once, at import."""

    def without(status: str, reason: str, names: Iterable[str] = mechanisms) -> list[Row]:
        return [blank_row(name, "chunked", "triton", status, reason) for name in names]

    if find_spec("triton") is None:
        return without("skipped", "Triton is not installed; it is for Linux only")
    if not config.interpret:
        return without("skipped", "there is no GPU, and the interpreter is switched off")
    if config.dtype == "bfloat16":
        return without("skipped", "Triton's interpreter cannot multiply in bfloat16; try float16")
    known = [name for name in mechanisms if not MECHANISMS[name].edition]
    own = [name for name in mechanisms if name not in known]
    skipped = without("skipped", "there is no GPU, and the interpreter's process does not load plugins", own)
    if not known:
        return skipped
    env = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__, json.dumps(config.to_dict() | {"mechanisms": known})]
    with subprocess.Popen(command, env=env, stdout=PIPE, stderr=PIPE, text=True) as child:
        try:
            while True:
                yield Progress("Running the kernel in Triton's interpreter")
                with suppress(subprocess.TimeoutExpired):
                    out, errors = child.communicate(timeout=0.25)
                    break
        finally:
            child.kill()
    if child.returncode:
        last = (errors.strip().splitlines() or ["killed"])[-1]
        return without("failed", f"the interpreter stopped: {last[:160]}")
    return json.loads(out.splitlines()[-1]) + skipped


if __name__ == "__main__":
    asked, cpu = AgreementConfig.parse(json.loads(sys.argv[1])), torch.device("cpu")
    print(json.dumps([Case(asked, name, cpu).row("chunked", "triton") for name in asked.mechanisms]))
