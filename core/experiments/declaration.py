"""What an experiment states once, in its `declaration.py`, and without torch.

A kind is `str`, `float` for any number or flag, `int` for a count that figures loop over, `[kind]` for a list
and `{name: kind}` for an object, where the name `*` stands for any. Null is of every kind.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..runs import Result, Row

Record = dict[str, Any]  # kinds by name


def record(text: str = "", numbers: str = "", counts: str = "", **nested: Any) -> Record:
    """An object's kind, from names that are separated by spaces."""
    plain = ((text, str), (numbers, float), (counts, int))
    return {name: kind for names, kind in plain for name in names.split()} | nested


@dataclass(frozen=True)
class Declaration:
    # The result. Each row, here and in `tables`, also has a `mechanism`.
    rows: Record
    arrays: Record = field(default_factory=dict)  # these stay whole when mechanisms are picked
    tables: Record = field(default_factory=dict)  # more lists of rows
    by_mechanism: Record = field(default_factory=dict)  # objects with one of this kind for each mechanism
    by_row: Record = field(default_factory=dict)  # lists with one of this kind for each row
    lines: Sequence[str] = ()  # the columns that tell a mechanism's lines apart
    most: dict[str, int] = field(default_factory=dict)  # values in a column that makes plots or cells
    # The options, or `model` and `budget` of the provenance, that trained models must share to be overlaid.
    budget: Sequence[str] = ()

    # Which mechanisms are drawn.
    baselines: Sequence[str] = ()  # always, since figures compare the rest with them
    pickable: Callable[[Result, Row], bool] = lambda result, row: True  # the other rows are always drawn
    telling: Callable[[Row], Sequence[str]] = lambda config: ()  # the best first, for when nobody has picked
    few: int = 4  # how many are drawn then, which leaves a line for chance or theory
    variant: str | None = None  # a column whose values can be picked beside mechanisms
    thinned: Callable[[list[Row], Collection[str]], list[Row]] = lambda rows, picked: rows
    widest: Callable[[Result], Result] = lambda result: result  # the one plot that stands for several

    # The command line, by the names of options.
    reads: Sequence[str] = ()  # files that it reads
    weights: str | None = None  # a file that it writes, by default beside the result
    folder: str | None = None  # where it keeps its result itself

    # A server. The functions take the config.
    served: bool = True  # not if it holds the device for minutes
    trains: bool = False  # such runs take turns, and hold up no others
    timed: Callable[[Any], bool] = lambda config: False  # such a run has the device alone
    wants_gpu: Callable[[Any], bool] = lambda config: False  # on ZeroGPU, as a timed run does
    gpu_seconds: int = 15  # what it asks ZeroGPU for, whose scheduler wants 1.5 times as much to be left
    tensors: bool = True  # otherwise it starts without torch, and any run within it tries the kernels itself
    autograd: bool = False  # which touches CUDA even on a CPU

    @property
    def extra(self) -> Record:
        """All that a result holds beside its rows. Any may have a `reading`, on how its input was read."""
        return {
            "reading": str,
            **self.arrays,
            **{name: [{"mechanism": str, **row}] for name, row in self.tables.items()},
            **{name: {"*": kind} for name, kind in self.by_mechanism.items()},
            **{name: [kind] for name, kind in self.by_row.items()},
        }
