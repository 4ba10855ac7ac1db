"""Settings of the Memory experiments: the probes, the user's facts, and the trained models."""

from dataclasses import dataclass
from typing import Any

from linlens.core.config import Config, option
from linlens.core.errors import InputError
from linlens.core.factfile import MOST_FACTS, SEPARATORS, Facts, parse
from linlens.core.mechanisms import MECHANISMS
from linlens.core.sampling import CODEBOOK, capacity_ladder, trials_for
from linlens.core.textfile import read_text

CPU_LENGTH, GPU_LENGTH = 2**16, 2**20
CPU_WORK, GPU_WORK = 3e12, 3e14  # floating-point operations: about two minutes of two cores, or of a GPU
MOST_STATE = 2**21  # numbers in one state
NEEDLES = 4  # at each depth of each trial
AGE_READS = 32  # in each band of ages of each trial
VOCABULARY = 512  # of the trained models
TASKS = ("plain", "filler", "overwrite")

_DEVICES = ("auto", "cpu", "cuda")
_STATES = tuple(name for name, each in MECHANISMS.items() if each.rule != "softmax")
_GATES = ("softmax", "recency", "window", "elu", "identity", "gated", "delta", "gated_delta")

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
    "bytes": {"mechanisms": tuple(MECHANISMS), "dims": (8, 16, 32, 64, 128), "pairs": (256,), "reads": 512},
}
_SHARED = {"dims": (64,), "gamma": 0.98, "key_scale": 1.0, "reads": 1024}


def _mechanisms(default: tuple[str, ...] | None, help: str = "The mechanisms to compare") -> Any:
    return option(default, help, choices=tuple(MECHANISMS))


def _gamma(default: float | None) -> Any:
    return option(
        default, "The share of the state that a gate keeps at each pair", label="Gate γ", low=0, high=1
    )


def _window_of() -> Any:
    about = "The sliding window gets as many bytes as the state of this mechanism"
    return option("identity", about, label="Window as large as", choices=_STATES)


def _seed() -> Any:
    return option(0, "Seeds every random draw", low=0, high=2**31 - 1)


def _device() -> Any:
    return option("auto", "Where to run; auto takes a CUDA GPU if there is one", choices=_DEVICES)


def check_states(mechanisms: tuple[str, ...], dim: int) -> None:
    for name in mechanisms:
        if (size := MECHANISMS[name].features(dim) * dim) > MOST_STATE:
            raise InputError(
                f"the state of {name} at width {dim} has {size:,} numbers; the limit is {MOST_STATE:,}"
            )


def _token_work(name: str, dim: int) -> int:
    """Roughly the operations it takes to write or read one pair."""
    mechanism = MECHANISMS[name]
    return 16 * dim * (dim + 64) if mechanism.rule == "delta" else 2 * mechanism.features(dim) * (dim + 128)


@dataclass(frozen=True)
class RecallConfig(Config):
    """An option left at None takes its probe's default from `PROBES`."""

    probe: str = option("pairs", "What to measure", choices=tuple(PROBES))
    mechanisms: tuple[str, ...] | None = _mechanisms(None)
    dims: tuple[int, ...] | None = option(
        None, "Of keys and values; the plain state is d × d", label="Widths d", low=2, high=256, most=8
    )
    pairs: tuple[int, ...] | None = option(None, "How many pairs are stored", low=1, high=CPU_LENGTH)
    gamma: float | None = _gamma(None)
    writes: tuple[int, ...] | None = option(
        None, "How many times each key is written", label="Writes of each key", low=1, high=256
    )
    filler: tuple[int, ...] | None = option(
        None, "Other pairs written afterwards", label="Filler pairs", low=0, high=CPU_LENGTH
    )
    lengths: tuple[int, ...] | None = option(
        None, f"Sequence lengths, up to {CPU_LENGTH:,} on a CPU", low=16, high=GPU_LENGTH, most=16
    )
    depths: tuple[float, ...] | None = option(
        None, "Where the needles lie: 0 is the start and 1 the end", low=0, high=1, most=16
    )
    key_scale: float | None = option(None, "Keys and queries have length √d times this", low=0.01, high=100)
    window_of: str = _window_of()
    reads: int | None = option(
        None, "Reads to aim for at each point; more narrow the bands", low=16, high=16384
    )
    seed: int = _seed()
    device: str = _device()

    def check(self) -> None:
        defaults = _SHARED | PROBES[self.probe]
        for name, each in self.options().items():
            if each.optional and getattr(self, name) is None:
                object.__setattr__(self, name, defaults.get(name))
            elif each.optional and name not in defaults:
                raise InputError(f"the {self.probe} probe does not take {name}")
        self.settings().check()

    def settings(self) -> "RecallSettings":
        return RecallSettings(**{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class RecallSettings:
    """A `RecallConfig` with nothing left at None."""

    probe: str
    mechanisms: tuple[str, ...]
    dims: tuple[int, ...]
    gamma: float
    key_scale: float
    window_of: str
    reads: int
    seed: int
    device: str
    pairs: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    filler: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()
    depths: tuple[float, ...] = ()

    def check(self) -> None:
        if self.probe != "pairs" and len(self.pairs) > 1:
            raise InputError(f"the {self.probe} probe takes one number of pairs, not {len(self.pairs)}")
        if self.probe in ("overwrite", "filler") and self.pairs[0] > 4096:
            raise InputError(f"the {self.probe} probe takes at most 4,096 pairs, not {self.pairs[0]:,}")
        if self.probe == "needle" and min(self.lengths) < (needed := NEEDLES * len(self.depths)):
            raise InputError(f"{len(self.depths)} depths need lengths of at least {needed}")
        check_states(self.mechanisms, max(self.dims))
        self.check_size(on_gpu=self.probe == "needle" and self.device != "cpu")

    def check_size(self, on_gpu: bool) -> None:
        """Refuse a run that is too long. A run calls this again once it knows its device."""
        longest = max(length for length, _ in self._sequences(max(self.dims)))
        if not on_gpu and longest > CPU_LENGTH and self.probe == "needle":
            raise InputError(f"lengths go up to {CPU_LENGTH:,} on a CPU; {longest:,} needs a CUDA GPU")
        if longest > 2 * CPU_LENGTH and self.probe != "needle":
            raise InputError(f"pairs × writes is {longest:,}; the limit is {2 * CPU_LENGTH:,}")
        excess = sum(map(self._work, self.dims)) / (GPU_WORK if on_gpu else CPU_WORK)
        if excess > 1:
            raise InputError(
                f"this run is {excess:.1f} times the most work allowed; "
                "ask for fewer mechanisms, widths, pairs or reads"
            )

    def _sequences(self, dim: int) -> list[tuple[int, int]]:
        """The length of each point's sequence, and how many of its pairs one reading can ask for."""
        match self.probe:
            case "capacity":
                return [(pairs, pairs) for pairs in capacity_ladder(dim)]
            case "age":
                return [(self.pairs[0], AGE_READS)]
            case "overwrite":
                return [(self.pairs[0] * writes, self.pairs[0]) for writes in self.writes]
            case "filler":
                return [(self.pairs[0] + filler, self.pairs[0]) for filler in self.filler]
            case "needle":
                return [(length, NEEDLES) for length in self.lengths]
        return [(pairs, pairs) for pairs in self.pairs]

    def _work(self, dim: int) -> float:
        each = 200 * dim + sum(_token_work(name, dim) for name in self.mechanisms)
        points = self._sequences(dim)
        return sum(each * (length + CODEBOOK) * trials_for(self.reads, asked) for length, asked in points)


EXAMPLE_FACTS = "\n".join(
    f"capital of {pair}"
    for pair in (
        *("Peru: Lima", "Kenya: Nairobi", "Japan: Tokyo", "Norway: Oslo", "Egypt: Cairo", "Canada: Ottawa"),
        *("Vietnam: Hanoi", "Portugal: Lisbon", "Ghana: Accra", "Chile: Santiago", "Nepal: Kathmandu"),
        *("Hungary: Budapest", "Cuba: Havana", "Morocco: Rabat", "Ireland: Dublin", "Jordan: Amman"),
        *("Colombia: Bogotá", "Finland: Helsinki", "Senegal: Dakar", "Thailand: Bangkok", "Greece: Athens"),
        *("Fiji: Suva", "Poland: Warsaw", "Uruguay: Montevideo", "Oman: Muscat", "Iceland: Reykjavík"),
        *("Zambia: Lusaka", "Austria: Vienna", "Mongolia: Ulaanbaatar", "Ecuador: Quito", "Latvia: Riga"),
        "Australia: Canberra",
    )
)
FACTS_BYTES = 2**20


@dataclass(frozen=True)
class FactsConfig(Config):
    text: str = option(
        EXAMPLE_FACTS,
        "One fact a line, as “key: value” or as two columns",
        label="Your facts",
        high=FACTS_BYTES,
    )
    file: str | None = option(
        None,
        "Read the facts from this text or CSV file instead",
        label="Or a file, read instead",
        high=4096,
        local=True,
    )
    separator: str = option("auto", "What stands between a key and its value", choices=("auto", *SEPARATORS))
    header: str = option(
        "auto", "Whether the first row names the columns", label="Header row", choices=("auto", "yes", "no")
    )
    mechanisms: tuple[str, ...] = _mechanisms(("softmax", "elu", "identity", "delta"))
    dim: int = option(
        16, "The width d of keys and values; the state is d × d", label="Width d", low=2, high=256
    )
    gamma: float = _gamma(0.95)
    encoding: str = option(
        "phrase",
        "phrase gives each key a random vector; words sums one for each word, so similar keys overlap",
        label="Keys as vectors",
        choices=("phrase", "words"),
    )
    window_of: str = _window_of()
    read: int | None = option(
        None, "Explain the read of this fact, counted from 1; by default a failed one", low=1, high=MOST_FACTS
    )
    read_from: str | None = option(None, "The mechanism whose read is explained", choices=tuple(MECHANISMS))
    seed: int = _seed()
    device: str = _device()

    def check(self) -> None:
        check_states(self.mechanisms, self.dim)
        if not self.file:
            self.facts()

    def facts(self) -> Facts:
        text = read_text(self.file, limit_bytes=FACTS_BYTES) if self.file else self.text
        table = bool(self.file and self.file.lower().endswith((".csv", ".tsv")))
        return parse(text, self.separator, self.header, columns_first=table)


@dataclass(frozen=True)
class _Training(Config):
    pairs: int = option(32, "Keys in each sequence", low=1, high=128)
    length: int = option(
        192, "Tokens in each sequence: at least 4 × pairs, or 6 × to overwrite", low=4, high=1024
    )
    steps: int = option(1000, "Optimiser steps", low=1, high=20000)
    batch: int = option(16, "Sequences in each step", low=1, high=256)
    seed: int = _seed()
    device: str = _device()
    graphs: bool = option(True, "On a GPU, replay the training step as a CUDA graph", label="CUDA graphs")

    def check_training(
        self, mechanisms: tuple[str, ...], dims: tuple[int, ...], tasks: tuple[str, ...], models: int
    ) -> float:
        """Refuse sequences too short for their pairs, or a step too large. Returns the work of the run."""
        each = 6 if "overwrite" in tasks else 4
        if self.length < each * self.pairs:
            raise InputError(
                f"length must be at least {each} × pairs = {each * self.pairs} here, not {self.length}"
            )
        tokens = models * self.batch * self.length
        widest = max(MECHANISMS[name].features(max(dims)) for name in mechanisms) + 256
        if tokens * widest > 2**27:
            raise InputError(f"one step would hold {tokens:,} tokens, too many; lower batch or length")
        per_token = sum(150_000 + 3 * _token_work(name, dim) for name in mechanisms for dim in dims)
        return self.steps * tokens * per_token


@dataclass(frozen=True)
class TrainConfig(_Training):
    mechanism: str = option("selective", "The model's one mixer", choices=tuple(MECHANISMS))
    dim: int = option(
        16, "The width d of keys and values; the state is d × d", label="Width d", low=2, high=128
    )
    task: str = option(
        "plain", "MQAR as it is, with random filler, or with each key written twice", choices=TASKS
    )
    learning_rate: float = option(0.01, "The peak of the schedule", low=0, high=1)
    save: str | None = option(None, "Write the weights to this .safetensors file", high=4096, local=True)
    load: str | None = option(None, "Start from the weights in this .safetensors file", high=4096, local=True)

    def check(self) -> None:
        work = self.check_training((self.mechanism,), (self.dim,), (self.task,), 1)
        if (excess := work / (10 * CPU_WORK)) > 1:
            raise InputError(f"this run is {excess:.1f} times the most work allowed; lower steps or batch")


@dataclass(frozen=True)
class SweepConfig(_Training):
    mechanisms: tuple[str, ...] = _mechanisms(
        ("softmax", "recency", "window", "elu", "identity", "gated", "selective", "delta", "gated_delta"),
        "The mechanisms to train, in this order",
    )
    dims: tuple[int, ...] = option((8, 16, 32), "Widths d", label="Widths d", low=2, high=128, most=6)
    tasks: tuple[str, ...] = option(TASKS, "The tasks", choices=TASKS)
    seeds: int = option(3, "Models trained at each learning rate", low=1, high=8)
    learning_rates: tuple[float, ...] = option(
        (0.003, 0.01, 0.03), "The best of these is chosen on validation data", low=0, high=1, most=6
    )
    seconds: int = option(
        600, "Start no further mechanism or width after this long", label="Time limit, s", low=1, high=86400
    )

    def check(self) -> None:
        self.check_size(on_gpu=self.device != "cpu")

    def check_size(self, on_gpu: bool) -> None:
        models = len(self.tasks) * self.seeds * len(self.learning_rates)
        work = self.check_training(self.mechanisms, self.dims, self.tasks, models)
        if (excess := work / (30 * GPU_WORK if on_gpu else 30 * CPU_WORK)) > 1:
            raise InputError(
                f"this sweep is {excess:.1f} times the most work allowed on a {'GPU' if on_gpu else 'CPU'}; "
                "ask for fewer mechanisms, dims, tasks, seeds, learning rates or steps"
            )
