"""The work that is put around fla's ops must not be what slows them."""

import torch

from linlens.core.experiments.throughput import fla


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
