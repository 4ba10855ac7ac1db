"""Settings of the throughput, agreement and decide experiments."""

from dataclasses import dataclass

from linlens.core.config import Config, option
from linlens.core.configs.memory import RecallConfig
from linlens.core.errors import InputError
from linlens.core.mechanisms import MECHANISMS
from linlens.core.widths import KERNEL_CHUNKS

DEVICES = ("auto", "cpu", "cuda")
MODES = ("prefill", "train", "decode", "forms", "chunks")
# A recency bias has no fused kernel in PyTorch, and the centred read is a diagnostic: neither is timed.
TIMED = tuple(m.name for m in MECHANISMS.values() if not m.centred and not (m.rule == "softmax" and m.gate))
RECURRENT = tuple(name for name in TIMED if MECHANISMS[name].rule != "softmax")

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
        ("softmax", "elu"), "What to time. Softmax is always timed, as the baseline.", choices=TIMED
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
    dim: int = option(
        64, "Width D of a head's queries, keys and values.", label="Head width", low=4, high=256
    )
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
    seed: int = option(0, "Seed of the random inputs.", low=0, high=2**31 - 1)
    device: str = option("auto", "auto is the CUDA GPU if there is one.", choices=DEVICES)

    def check(self) -> None:
        least = DEFAULTS["cpu"]
        heads = (self.batch or least.batch) * (self.heads or least.heads)
        for name in self.mechanisms:
            if heads * MECHANISMS[name].features(self.dim) * self.dim > MOST_STATE:
                raise InputError(
                    f"{heads:,} heads (batch × heads) of width {self.dim} are too many for {name}: their "
                    f"states would pass {MOST_STATE * 4 >> 20} MiB; lower batch, heads or dim"
                )
        points = len(self.mechanisms) * len(self.modes) * len(self.lengths or least.lengths)
        if points > MOST_POINTS:
            raise InputError(
                f"mechanisms × modes × lengths is {points:,}; the limit is {MOST_POINTS}, so choose fewer"
            )


@dataclass(frozen=True)
class AgreementConfig(Config):
    mechanisms: tuple[str, ...] = option(
        ("elu", "elu_gated", "delta"), "What to run each way.", choices=RECURRENT
    )
    length: int = option(200, "Tokens. It need not be a multiple of the chunk.", low=1, high=2048)
    dim: int = option(64, "Width D of queries, keys and values.", label="Head width", low=2, high=128)
    chunk: int = option(64, "Tokens in a chunk, for PyTorch and for the kernel.", choices=KERNEL_CHUNKS)
    dtype: str = option(
        "float32",
        "Precision of the inputs and outputs.",
        choices=("float64", "float32", "float16", "bfloat16"),
    )
    interpret: bool = option(
        True,
        "Without a GPU, run the kernel in Triton's interpreter. That adds a few seconds.",
        label="Interpret the kernel on a CPU",
    )
    seed: int = option(0, "Seed of the random inputs.", low=0, high=2**31 - 1)
    device: str = option("auto", "auto is the CUDA GPU if there is one.", choices=DEVICES)

    def check(self) -> None:
        for name in self.mechanisms:
            if MECHANISMS[name].features(self.dim) * self.dim * self.length > 2**30:
                raise InputError(
                    f"{name} at width {self.dim} is too slow token by token; lower dim or length"
                )


@dataclass(frozen=True)
class DecideConfig(Config):
    """The defaults are the shape of Llama 3.1 8B."""

    mechanisms: tuple[str, ...] = option(
        ("elu", "delta"),
        "What to weigh against softmax. The sliding window gets the bytes of the first one's state.",
        choices=RECURRENT,
    )
    layers: int = option(32, "Attention layers.", low=1, high=1024)
    heads: int = option(32, "Query heads a layer.", low=1, high=256)
    kv_heads: int = option(8, "Each has one cache or one state.", label="Key-value heads", low=1, high=256)
    dim: int = option(128, "Width of one head, not of the model.", label="Head width", low=4, high=256)
    context: int = option(131072, "Tokens in a sequence.", low=1, high=2**27)
    batch: int = option(1, "Sequences served at once.", low=1, high=65536)
    budget: float = option(
        8.0,
        "Memory left after the weights.",
        label="Budget (GiB)",
        low=0.001,
        high=10**6,
    )
    pairs: int = option(256, "Pairs that one head must recall.", label="Pairs to recall", low=1, high=16384)
    timings: str = option(
        "recorded",
        "recorded: the timings that ship with linlens. here: time this shape on this device now.",
        choices=("recorded", "here"),
    )
    file: str | None = option(
        None,
        "Take the timings from this saved throughput result.",
        label="Your own Speed run",
        high=4096,
        local=True,
    )
    seed: int = option(0, "Seed of the recall trials.", low=0, high=2**31 - 1)
    device: str = option("auto", "auto is the CUDA GPU if there is one.", choices=DEVICES)

    def check(self) -> None:
        if self.heads % self.kv_heads:
            raise InputError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        if self.file and self.timings == "here":
            raise InputError("give a file of timings or set timings to here, not both")
        self.recall()
        if self.timings == "here":
            self.throughput()

    def recall(self) -> RecallConfig:
        return RecallConfig(
            probe="pairs",
            mechanisms=("softmax", "window", *self.mechanisms),
            dims=(self.dim,),
            pairs=tuple(sorted({4, 16, 64, 256, 1024, 4096, self.pairs})),
            window_of=self.mechanisms[0],
            reads=512,
            seed=self.seed,
            device=self.device,
        )

    def throughput(self) -> ThroughputConfig:
        """The run behind `timings="here"`."""
        context = min(max(self.context, 8), 2**22)
        return ThroughputConfig(
            mechanisms=self.mechanisms,
            modes=("prefill",),
            lengths=(*(2**n for n in range(6, 23) if 2**n <= max(context, 4096)), context),
            batch=self.batch,
            heads=self.heads,
            dim=self.dim,
            call_seconds=0.5,
            run_seconds=25,
            seed=self.seed,
            device=self.device,
        )
