"""Settings of the sweep."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from ...mechanisms.table import MECHANISMS, SOFTMAX
from ...runs import InputError, OptionName, option
from ...runs.units import multiple
from ..options import CPU_WORK, GPU_WORK, PATTERNS, charset_option, mechanisms_option, path_option
from ..pretrain.config import SIZES, PretrainConfig
from ..train.config import BETA_HELP, LAYERS, RECALL, TASKS, TASKS_HELP, Training, kind_of

LINEAR, TEXT = "linear", "text"
_RECALLING = "softmax", "recency", "window", "elu", "identity", "gated", "selective", "delta", "gated_delta"
_RATES = 0.003, 0.01, 0.03
_USUAL: dict[str, dict[str, Any]] = {
    "recall": {"mechanisms": _RECALLING, "dims": (8, 16, 32), "max_betas": (1,)},
    "tracking": {"mechanisms": ("softmax", "deltanet"), "dims": (16,), "max_betas": (1, 2)},
}


class Cell(NamedTuple):
    """The models that train at once, one for each task, seed and learning rate."""

    mechanism: str
    pattern: str | None  # None for softmax
    max_beta: int | None  # None but for a delta rule
    dim: int

    @property
    def period(self) -> int:
        return PATTERNS[self.pattern or LINEAR]

    @property
    def name(self) -> str:
        """Of its files."""
        pattern, beta = (
            self.pattern and self.pattern.replace(":", "to"),
            self.max_beta and f"beta{self.max_beta}",
        )
        return ".".join(map(str, filter(None, [self.mechanism, pattern, beta, f"d{self.dim}"])))

    @property
    def label(self) -> str:
        parts = [self.pattern] * bool(self.period) + ["β up to 2"] * (self.max_beta == 2)
        return ", ".join(map(str, [MECHANISMS[self.mechanism].label, *parts, f"d = {self.dim}"]))


@dataclass(frozen=True)
class SweepConfig(Training):
    mechanisms: tuple[str, ...] = mechanisms_option(
        None,
        "The mechanisms to train, in this order: usually nine to recall, softmax and deltanet to track, "
        "and softmax and gated_deltanet on text",
    )
    dims: tuple[int, ...] = option(
        None,
        "The sizes d of a head: usually 8 16 32 to recall, 16 to track, and on text the size's",
        label="Head dimensions d",
        low=2,
        high=128,
        most=6,
    )
    tasks: tuple[str, ...] = option(
        None, f"{TASKS_HELP}. Usually the three of recall", choices=(*TASKS, TEXT)
    )
    texts: str | None = path_option("A folder of text files, to train twins on in place of the tasks")
    size: str | None = option(
        None,
        "Of those twins, which sets the layers, steps, batch and length: usually full on a GPU",
        choices=SIZES,
    )
    tokenizer: str | None = option(None, "Of those twins: usually shipped", choices=("shipped", "new"))
    charset: str | None = charset_option()
    patterns: tuple[str, ...] = option(
        (LINEAR,), "How many layers of the mechanism there are to each of softmax", choices=tuple(PATTERNS)
    )
    layers: int = option(
        None,
        "In every model: the fewest that fit the patterns, or 1 to recall and 2 to track",
        low=1,
        high=32,
    )
    max_betas: tuple[int, ...] = option(
        None, f"{BETA_HELP}. Usually 1 to recall and both to track", label="Largest β", choices=(1, 2)
    )
    seeds: int = option(3, "Models trained at each learning rate", low=1, high=8)
    learning_rates: tuple[float, ...] = option(
        None,
        "The best is chosen on validation data: usually 0.003 0.01 0.03, and 0.004 on text",
        low=0,
        high=1,
        most=6,
    )
    seconds: int = option(
        600, "Start no further models after this long", label="Time limit, s", low=1, high=86400
    )
    runs: str | None = path_option(
        "A folder that keeps what is finished. The same command goes on from there"
    )

    @property
    def cells(self) -> list[Cell]:
        found = []
        for name in self.mechanisms:
            patterns = [None] if name == SOFTMAX.name else self.patterns
            betas = self.max_betas if MECHANISMS[name].beta else [None]
            found += [Cell(name, *each) for each in product(patterns, betas, self.dims)]
        return found

    def check(self) -> None:
        self.fill(tasks=(TEXT,) if self.texts else RECALL)
        period = math.lcm(*(PATTERNS[name] or 1 for name in self.patterns))
        if self.layers and self.layers % period:
            longest = max(self.patterns, key=PATTERNS.__getitem__)
            cause = f" must be a multiple of {period} for the pattern {longest}, not {self.layers}"
            raise InputError(OptionName("layers"), cause)
        if self.texts or TEXT in self.tasks:
            return self._check_text(period)
        if unused := [name for name in ("size", "tokenizer", "charset") if getattr(self, name)]:
            raise InputError(OptionName(unused[0]), " is for a study on ", OptionName("texts"))
        kind = kind_of(self.tasks[0])
        if other := [task for task in self.tasks if kind_of(task) != kind]:
            cause = f" {self.tasks[0]} and {other[0]} are learned by different nets; sweep them apart"
            raise InputError("the ", OptionName("tasks"), cause)
        self.check_tasks(self.tasks)
        self.fill(**_USUAL[kind], learning_rates=_RATES, layers=max(period, LAYERS[kind]))
        self.check_size(on_gpu=self.device != "cpu")

    def _check_text(self, period: int) -> None:
        """Without a size, the run picks one for its device, and what follows from that is filled in then."""
        if not self.texts or not self.runs:
            needs = "a study on text needs ", OptionName("texts"), ", a folder to read, and "
            raise InputError(*needs, OptionName("runs"), ", a folder for its twins")
        self.fill(mechanisms=("softmax", "gated_deltanet"), max_betas=(1,), tokenizer="shipped")
        self.fill(learning_rates=(PretrainConfig.learning_rate,))
        for name, usual in {"tasks": (TEXT,), "pairs": None, "test_length": None, "max_betas": (1,)}.items():
            if getattr(self, name) != usual:
                raise InputError("a study on text does not take ", OptionName(name))
        for name in self.mechanisms:
            MECHANISMS[name].check_trainable()
        if self.size:
            size = SIZES[self.size]
            self.fill(dims=(size.dim // size.heads,), layers=max(size.layers, period))
            self.fill(steps=size.steps, batch=size.batch, length=size.length)
            if any(size.dim % dim or dim < 4 for dim in self.dims):
                cause = f" must be at least 4, and divide {size.dim}, the width of the size {self.size}"
                raise InputError(OptionName("dims"), cause)

    def check_size(self, on_gpu: bool) -> None:
        """A sweep that can go on later may be of any length."""
        models = len(self.tasks) * self.seeds * len(self.learning_rates)
        work = self.check_training([(cell.mechanism, cell.dim) for cell in self.cells], models, self.layers)
        if (excess := work / (10 * GPU_WORK if on_gpu else 30 * CPU_WORK)) > 1 and not self.runs:
            raise InputError(
                f"this sweep is {multiple(excess)} times the most work allowed on a "
                f"{'GPU' if on_gpu else 'CPU'}; ask for fewer mechanisms, patterns, dims, tasks, seeds, "
                "learning rates or steps, or name a folder for its runs"
            )
