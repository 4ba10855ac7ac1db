"""The launch plans compile and fit shared memory, on each GPU that Spaces offers and on the H100."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
from linlens.kernels.common.plans import SHARED_BYTES
from tests.kernels.assembled import unset_registers

# A width takes over a minute, so the GPUs share the cases out. 86, 89 and 120 have the same plans.
SAMPLE = {
    75: "--widths 256 --gates none feature",
    80: "--widths 128 --gates feature --half",
    86: "--widths 256 --gates head",
    89: "--widths 128 --gates feature",
    120: "--widths 64 --gates head --half",
    90: "--widths 128 --half",
}
EVERY_PLAN = os.environ.get("LINLENS_EVERY_PLAN") == "1"


@pytest.mark.ahead
@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_plans_fit(capability):
    sample = [] if EVERY_PLAN else SAMPLE[capability].split()
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.ahead", str(capability), *sample],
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
        expected |= {"forward_hopper", "prepare_chunks", "gradients_by_head", "gradients_by_feature"}
    assert expected <= {k["kernel"] for k in kernels}
    assert [k for k in kernels if k["shared"] > SHARED_BYTES[capability]] == []


@pytest.mark.parametrize(
    ("last", "unset"),
    [
        ("UIADD3 UR8, UP0, UR5, 0x20, URZ", set()),
        ("@!UP1 UIADD3 UR8, UP0, UR21, 0x20, URZ", {21}),
        ("ULOP3.LUT UP1, UR8, UR8, UR6, URZ", {8}),
        ("HGMMA.64x16x16.F32.BF16 R24, gdesc[UR4].tnspB, R24", {7}),
        ("HGMMA.64x16x16.F32.BF16 R24, R44, gdesc[UR0], R24", {2, 3}),
    ],
)
def test_a_register_that_nothing_wrote_is_found(last, unset):
    code = ["ULDC.64 UR4, c[0x0][0x210]", "S2UR UR6, SR_CgaCtaId", last]
    assert unset_registers("".join(f"--:-:-:-:1\t{line};\n" for line in code)) == unset
