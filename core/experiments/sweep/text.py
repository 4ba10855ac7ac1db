"""A cell on the user's text: a twin for each seed and learning rate, each in a folder of its own."""

from itertools import product
from pathlib import Path

from torch import Tensor

from ...mechanisms.table import HYBRID
from ...runs import Result, Row, Working
from ...runs.sampling import spread
from ..pretrain.config import SIZES, PretrainConfig
from ..pretrain.material import Material, material
from ..pretrain.run import together
from .config import LINEAR, TEXT, Cell, SweepConfig
from .rows import size

_AT_ONCE = 4  # twins. At the full size each takes 2.2 GiB of a GPU


def read(config: SweepConfig) -> Working[Material]:
    shared = {name: getattr(config, name) for name in ("texts", "tokenizer", "charset")}
    return (yield from material(PretrainConfig(**shared, out=config.runs), config.length))


def train(config: SweepConfig, texts: Material, cell: Cell) -> Working[Result]:
    members = list(product(config.learning_rates, range(config.seed, config.seed + config.seeds)))
    configs, trained = [_twin(config, cell, *each) for each in members], []
    for first in range(0, len(configs), _AT_ONCE):
        trained += yield from together(configs[first : first + _AT_ONCE], texts)
    runs: list[Row] = [
        cell._asdict() | {"task": TEXT, "seed": seed, "learning_rate": rate} | _scores(config, *each.held_out)
        for (rate, seed), each in zip(members, trained, strict=True)
    ]
    by_rate = [range(first, first + config.seeds) for first in range(0, len(runs), config.seeds)]
    chosen = min(by_rate, key=lambda own: sum(runs[i]["validation"] or 0 for i in own))
    made = trained[0].result.provenance | {"texts": texts.corpus.digest}
    about = {"seeds": config.seeds, "learning_rate": runs[chosen[0]]["learning_rate"]}
    about |= size(trained[0].twin.net, config.length) | {name: made[name] for name in ("backend", "dtype")}
    rows = [
        cell._asdict() | {"task": task} | spread("loss", [runs[i][column] for i in chosen]) | about
        for task, column in ((TEXT, "test"), ("repeated", "repeated"))
        if runs[0][column] is not None
    ]
    curves = [
        cell._asdict() | {"task": TEXT, "step": at[0]["step"]} | spread("loss", [row["loss"] for row in at])
        for at in zip(*(trained[i].result.rows for i in chosen), strict=True)
    ]
    return Result(
        "sweep", config.to_dict(), made, rows, {"runs": runs, "curves": curves, "lengths": [], "missing": []}
    )


def _scores(config: SweepConfig, losses: Tensor, repeated: Tensor) -> Row:
    """With several rates, the first half of the held-out text chooses one, and the second is reported."""
    half = len(losses) // 2 * (len(config.learning_rates) > 1)
    parts = {"validation": losses[:half], "test": losses[half:], "repeated": losses[half:][repeated[half:]]}
    return {name: round(x.mean().item(), 4) if len(x) else None for name, x in parts.items()}


def _twin(config: SweepConfig, cell: Cell, rate: float, seed: int) -> PretrainConfig:
    mechanism, pattern = cell.mechanism, cell.pattern or LINEAR
    if (mechanism, pattern) == ("gated_deltanet", "3:1"):  # which has a name of its own among the twins
        mechanism, pattern = HYBRID, LINEAR
    names = "texts", "size", "layers", "steps", "batch", "length", "tokenizer", "charset", "device"
    return PretrainConfig(
        **{name: getattr(config, name) for name in names},
        mechanism=mechanism,
        pattern=pattern,
        heads=SIZES[config.size or ""].dim // cell.dim,
        learning_rate=rate,
        seed=seed,
        compile=config.graphs,
        out=str(Path(config.runs or "", f"{cell.name}.rate{rate}.seed{seed}")),
    )
