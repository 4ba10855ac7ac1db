"""Settings of the training-free probes."""

from dataclasses import dataclass
from typing import Any

from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, OptionName, option
from ...runs.units import multiple
from .. import options
from .ladder import CODEBOOK
from .points import NEEDLES, points

CPU_LENGTH, GPU_LENGTH = 2**16, 2**20

_GATES = ("softmax", "recency", "window", "elu", "identity", "gated", "delta", "gated_delta")
# With no filler to skip, the other rows would repeat these lines, or nearly.
_BY_BYTES = (
    *("softmax", "recency", "window", "elu", "elu_centred", "relu", "identity", "taylor", "dpfp"),
    *("elu_gated", "gated", "selective", "delta", "gated_delta"),
)

# What each probe takes, with its defaults. It refuses an option that is missing from its entry.
PROBES: dict[str, dict[str, Any]] = {
    "pairs": {
        "mechanisms": ("softmax", "window", "elu", "elu_centred", "identity", "delta"),
        "dims": (16, 32, 64),
        "pairs": (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048),
    },
    "capacity": {"mechanisms": ("elu", "elu_centred", "identity", "delta"), "dims": (16, 32, 64, 128)},
    "age": {"mechanisms": ("softmax", "window", "elu", "identity", "gated", "delta"), "pairs": (2048,)},
    "overwrite": {"mechanisms": _GATES, "pairs": (16,), "writes": (1, 2, 3, 4, 6, 8), "gamma": 0.95},
    "update": {
        "mechanisms": ("softmax", "identity", "gated", "delta"),
        "pairs": (32,),
        "writes": (5,),
        "gamma": 0.95,
    },
    "filler": {
        "mechanisms": ("softmax", "window", "identity", "gated", "selective", "delta"),
        "pairs": (32,),
        "filler": (0, 16, 32, 64, 128, 256, 512, 1024),
        "reads": 512,
    },
    "needle": {
        "mechanisms": ("softmax", "window", "identity", "gated", "selective", "delta"),
        "lengths": (64, 256, 1024, 4096, 16384),
        "depths": (0.0, 0.25, 0.5, 0.75, 0.9, 1.0),
        "reads": 32,
        # At scale 1 softmax itself blurs past some 50,000 keys, which says nothing about memory.
        "key_scale": 2.0,
    },
    "bytes": {"mechanisms": _BY_BYTES, "dims": (8, 16, 32, 64, 128), "pairs": (256,), "reads": 512},
}
_SHARED = {"dims": (64,), "gamma": 0.98, "key_scale": 1.0, "reads": 1024}


@dataclass(frozen=True)
class RecallConfig(Config):
    """An option left at None takes its probe's default from `PROBES`, and stays None if that has none."""

    probe: str = option("pairs", "What to measure", choices=tuple(PROBES))
    mechanisms: tuple[str, ...] = options.mechanisms_option(None)
    dims: tuple[int, ...] = option(
        None,
        "Of keys and values; the plain state is d × d",
        label="Head dimension d",
        low=2,
        high=256,
        most=8,
    )
    pairs: tuple[int, ...] = option(None, "How many pairs are stored", low=1, high=CPU_LENGTH)
    gamma: float = options.gamma_option(None)
    writes: tuple[int, ...] = option(
        None, "How many times a rewritten key is written", label="Writes of each key", low=1, high=256
    )
    filler: tuple[int, ...] = option(
        None, "Other pairs written afterwards", label="Filler pairs", low=0, high=CPU_LENGTH
    )
    lengths: tuple[int, ...] = option(
        None, f"Sequence lengths, up to {CPU_LENGTH:,} on a CPU", low=16, high=GPU_LENGTH, most=16
    )
    depths: tuple[float, ...] = option(
        None, "Where the needles lie: 0 is the start and 1 the end", low=0, high=1, most=16
    )
    key_scale: float = option(None, "Keys and queries have length √d times this", low=0.01, high=100)
    window_of: str = options.window_of_option()
    reads: int = option(None, "Reads to aim for at each point; more narrow the bands", low=16, high=16384)
    seed: int = options.seed_option()
    device: str = options.device_option()
    beta: float = options.beta_option()

    def check(self) -> None:
        defaults = _SHARED | PROBES[self.probe]
        for name, each in self.options().items():
            if each.optional and getattr(self, name) is None:
                self.settle(**{name: defaults.get(name)})
            elif each.optional and name not in defaults:
                raise InputError(f"the {self.probe} probe does not take ", OptionName(name))
        if self.probe != "pairs" and len(self.pairs or ()) > 1:
            raise InputError(f"the {self.probe} probe takes one number of pairs, not {len(self.pairs)}")
        if self.probe in ("overwrite", "update", "filler") and self.pairs[0] > 4096:
            raise InputError(f"the {self.probe} probe takes at most 4,096 pairs, not {self.pairs[0]:,}")
        if self.probe == "update" and (len(self.writes) > 1 or self.writes[0] < 2 or self.pairs[0] < 4):
            raise InputError("the update probe takes one number of writes, from 2, and at least 4 pairs")
        if self.probe == "needle" and min(self.lengths) < (needed := NEEDLES * len(self.depths)):
            raise InputError(f"{len(self.depths)} depths need lengths of at least {needed}")
        options.check_states(self.mechanisms, max(self.dims))
        self.check_size(on_gpu=self.probe == "needle" and self.device != "cpu")

    def check_size(self, on_gpu: bool) -> None:
        """Refuse a run that is too long. A run calls this again once it knows its device."""
        planned = [(dim, point) for dim in self.dims for point in points(self, dim)]
        longest = max(point.layout.length for _, point in planned)
        if not on_gpu and longest > CPU_LENGTH and self.probe == "needle":
            cause = f" go up to {CPU_LENGTH:,} on a CPU; {longest:,} needs a CUDA GPU"
            raise InputError(OptionName("lengths"), cause)
        if longest > 2 * CPU_LENGTH and self.probe != "needle":
            raise InputError(f"pairs × writes is {longest:,}; the limit is {2 * CPU_LENGTH:,}")
        rows = [MECHANISMS[name] for name in self.mechanisms]
        work = {dim: 200 * dim + sum(m.token_work(dim) for m in rows) for dim in self.dims}
        total = sum(work[dim] * (point.layout.length + CODEBOOK) * point.trials for dim, point in planned)
        if (excess := total / (options.GPU_WORK if on_gpu else options.CPU_WORK)) > 1:
            cause = f"this run is {multiple(excess)} times the most work allowed; ask for fewer mechanisms, "
            raise InputError(cause, OptionName("dims"), ", pairs or reads")
