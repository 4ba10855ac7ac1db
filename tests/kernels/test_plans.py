"""Every launch plan compiles and fits shared memory, on each GPU that Spaces offers and on the H100."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
from linlens.kernels.plans import SHARED_BYTES


@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_plans_fit(capability):
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.ahead", str(capability)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    kernels = json.loads(done.stdout)
    assert {"_forward", "_feature_gradient", "_value_gradient", "_scan", "_step"} <= {
        k["kernel"] for k in kernels
    }
    assert [k for k in kernels if k["shared"] > SHARED_BYTES[capability]] == []
