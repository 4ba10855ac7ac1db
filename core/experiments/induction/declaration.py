"""A row for each mechanism or fitted map, and each length."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record("training backend", "features length accuracy low high samples"),
    arrays={"view": record("name", "fit_length", "heads", swapped=[str])},
    most={"features": 8},
    baselines=("softmax",),
    pickable=lambda result, row: row["mechanism"] != "fitted",
    wants_gpu=lambda config: config.fit,
    gpu_seconds=35,
    autograd=True,
)
