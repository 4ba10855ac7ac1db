"""The work that is put around fla's ops must not be what slows or breaks them."""

import pytest
import torch

from linlens.core.experiments.throughput import fla
from linlens.kernels.common.call import Gpu
from tests.exact import OUTPUT, assert_close, bf16, call_for, draw, needs_triton


def test_each_width_is_compiled_in_and_no_length_is():
    widths = []

    def backend(graph, _):
        x = next(n.meta["example_value"] for n in graph.graph.nodes if n.name == "l_x_")
        widths.append(x.shape[1] if isinstance(x.shape[1], int) else "dynamic")
        return graph

    doubled = torch.compile(lambda x: 2 * x, backend=backend, fullgraph=True)
    for D in (64, 128):
        for N in (10, 30):
            doubled(fla._rows(torch.ones(1, N, 2, D)))
    assert widths == [64, 128]


@needs_triton
@pytest.mark.parametrize(
    ("release", "capability", "train", "D", "columns"),
    [
        ("3.6.0", 90, True, 32, 32),  # at 64, another of its kernels is miscompiled
        ("3.7.1", 90, True, 128, 64),
        ("3.7.1", 90, False, 64, 16),
        ("3.7.1", 80, True, 64, 16),
        ("3.8.0", 90, True, 64, 16),
    ],
)
def test_the_ones_are_wide_only_where_narrow_ones_fault(release, capability, train, D, columns, monkeypatch):
    monkeypatch.setattr("triton.__version__", release)
    monkeypatch.setattr("linlens.kernels.common.plans.gpu", lambda index: Gpu(capability, 132))
    monkeypatch.setattr(fla, "compiled", lambda function: function)
    widths, x = [], draw(20, D, dtype=bf16)

    def op(q, k, v, scale, normalize):
        widths.append(v.shape[3])
        scores = torch.einsum("bthd,bshd->bhts", q.float(), k.float()).tril()
        return torch.einsum("bhts,bshd->bthd", scores, v.float()).contiguous(), None

    out = fla._attend(op, fla._safe_ones, *(fla.native(x[name]).requires_grad_(train) for name in "qkv"))
    assert widths == [D, columns]
    assert_close(out.transpose(1, 2), call_for(x)(**x, backend="torch")[0], OUTPUT[bf16])
