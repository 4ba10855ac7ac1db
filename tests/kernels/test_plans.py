"""The launch plans compile and fit shared memory, on each GPU that Spaces offers and on the H100."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
from linlens.kernels.common.plans import SHARED_BYTES

# A width takes half a minute. 86, 89 and 120 have one limit, hence the same plans, and share the widths out.
WIDTHS = {75: "64 128 256", 80: "128", 86: "256", 89: "128", 120: "64", 90: "128"}
EVERY_WIDTH = os.environ.get("LINLENS_EVERY_PLAN") == "1"


@pytest.mark.ahead
@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_plans_fit(capability):
    widths = [] if EVERY_WIDTH else ["--widths", *WIDTHS[capability].split()]
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.ahead", str(capability), *widths],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    kernels = json.loads(done.stdout)
    expected = {
        "_forward",
        "_feature_gradient",
        "_value_gradient",
        "walk",
        "_gradients",
        "_step",
        "_convolve_back",
        "_norm_back",
    }
    if capability == 90:
        expected |= {"prepare_chunks", "gradients_by_head", "gradients_by_feature"}
    assert expected <= {k["kernel"] for k in kernels}
    assert [k for k in kernels if k["shared"] > SHARED_BYTES[capability]] == []
