"""Settings of the timings."""

from dataclasses import dataclass

from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, MechanismName, OptionName, option
from ..options import check_groups, device_option, dim_option, seed_option

MODES = ("prefill", "train", "decode", "forms", "chunks")

MOST_STATE = 2**27  # elements, over the batch and the heads
MOST_POINTS = 600


@dataclass(frozen=True)
class Defaults:
    """What a blank option means on one kind of device."""

    batch: int
    heads: int
    lengths: tuple[int, ...]
    chunk_length: int
    backends: tuple[str, ...]


DEFAULTS = {
    "cpu": Defaults(1, 4, (64, 256, 512, 1024, 2048, 4096), 4096, ("torch",)),
    "cuda": Defaults(4, 16, (64, 256, 1024, 2048, 4096, 16384, 65536), 8192, ("triton", "torch", "fla")),
}


@dataclass(frozen=True)
class ThroughputConfig(Config):
    mechanisms: tuple[str, ...] = option(
        ("softmax", "elu"), "What to time. Softmax is always timed, as the baseline.", choices=MECHANISMS
    )
    modes: tuple[str, ...] = option(
        MODES,
        "prefill: forward. train: forward and backward. decode: one token. forms: the three forms. "
        "chunks: time against chunk size.",
        label="Measure",
        choices=MODES,
    )
    lengths: tuple[int, ...] | None = option(
        None, "Tokens in a sequence. Blank: 64 to 4,096 on a CPU, to 65,536 on a GPU.", low=8, high=2**22
    )
    batch: int | None = option(None, "Sequences at once. Blank: 1 on a CPU, 4 on a GPU.", low=1, high=1024)
    heads: int | None = option(None, "Blank: 4 on a CPU, 16 on a GPU.", low=1, high=256)
    dim: int = dim_option(64, 4, 256)
    dtype: str = option(
        "auto",
        "auto: float32 on a CPU, bfloat16 on a GPU that has it, else float16.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    backends: tuple[str, ...] | None = option(
        None,
        "What runs linear attention. Blank: all that the device has; fla is fla-core, where installed.",
        choices=("triton", "torch", "fla"),
    )
    chunks: tuple[int, ...] = option(
        (16, 32, 64, 128, 256, 512, 1024),
        "Chunk sizes to compare. The Triton kernel takes 16, 32, 64 and 128.",
        label="Chunk sizes",
        low=1,
        high=8192,
        most=12,
    )
    chunk_length: int | None = option(
        None,
        "Length at which chunk sizes are compared. Blank: 4,096 on a CPU, 8,192 on a GPU.",
        label="Length for chunk sizes",
        low=8,
        high=2**20,
    )
    call_seconds: float = option(
        0.75,
        "A point is skipped if one call is expected to take longer.",
        label="Longest call (s)",
        low=0.001,
        high=10,
    )
    run_seconds: float = option(
        45.0, "Points not begun by then are skipped.", label="Longest run (s)", low=0.1, high=600
    )
    seed: int = seed_option()
    device: str = device_option()
    kv_heads: int | None = option(
        None,
        "Each has one cache or one state, which its group of heads shares. Blank: one for each head.",
        label="Key-value heads",
        low=1,
        high=256,
    )

    def kv_heads_for(self, heads: int) -> int:
        kv_heads = self.kv_heads or heads
        check_groups(heads, kv_heads)
        return kv_heads

    def check(self) -> None:
        least = DEFAULTS["cpu"]
        if self.heads:  # a blank depends on the device, and is checked when the run starts
            self.kv_heads_for(self.heads)
        heads = (self.batch or least.batch) * (self.heads or least.heads)
        for name in self.mechanisms:
            if heads * MECHANISMS[name].features(self.dim) * self.dim > MOST_STATE:
                many = f"{heads:,} heads (batch × heads) at d = {self.dim} are too many for "
                fix = f": their states would pass {MOST_STATE * 4 >> 20} MiB; lower batch, heads or "
                raise InputError(many, MechanismName(name), fix, OptionName("dim"))
        points = len(self.mechanisms) * len(self.modes) * len(self.lengths or least.lengths)
        if points > MOST_POINTS:
            cause = f"mechanisms × modes × lengths is {points:,}; the limit is {MOST_POINTS}"
            raise InputError(f"{cause}, so choose fewer")
