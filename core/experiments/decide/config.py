"""Settings for weighing a KV cache against a state."""

from dataclasses import dataclass, replace

from ...mechanisms.table import with_state
from ...runs import Config, InputError, option
from ...sequences.models.stack import Stack, parse
from ..options import beta_option, check_groups, device_option, dim_option, path_option, seed_option
from ..recall.config import RecallConfig
from ..throughput.config import ThroughputConfig
from .presets import MODELS, OWN

MOST_HEADS, MOST_DIM = 256, 256


@dataclass(frozen=True)
class DecideConfig(Config):
    """The defaults are the shape of Llama 3.1 8B."""

    mechanisms: tuple[str, ...] = option(
        ("elu", "delta"),
        "What to weigh against softmax. The sliding window gets the bytes of the first one's state.",
        choices=with_state,
    )
    layers: int = option(32, "Attention layers.", low=1, high=1024)
    heads: int = option(32, "Query heads a layer.", low=1, high=MOST_HEADS)
    kv_heads: int = option(
        8, "Each has one cache or one state.", label="Key-value heads", low=1, high=MOST_HEADS
    )
    dim: int = dim_option(128, 4, MOST_DIM)
    context: int = option(131072, "Tokens in a sequence.", low=1, high=2**27)
    batch: int = option(1, "Sequences served at once.", low=1, high=65536)
    budget: float = option(8.0, "Memory left after the weights.", label="Budget (GiB)", low=0.001, high=10**6)
    pairs: int = option(256, "Pairs that one head must recall.", label="Pairs to recall", low=1, high=16384)
    timings: str = option(
        "recorded",
        "recorded: the timings that ship with linlens. here: time this shape on this device now.",
        choices=("recorded", "here"),
    )
    file: str | None = path_option("Take the timings from this throughput result", label="Your own Speed run")
    seed: int = seed_option()
    device: str = device_option()
    beta: float = beta_option()
    preset: str | None = option(
        None,
        f"Also size this published model; {OWN} is config or stack",
        label="Model",
        choices=(*MODELS, OWN),
    )
    stack: str | None = option(
        None,
        "Also size these layers. Each line, or part between semicolons, has a count; full, window, latent "
        "or linear; and heads= and dim=. It may add kv_heads=, value_dim=, window=, latent=, key_heads= "
        "or conv=",
        label="Layers",
        high=2000,
    )
    config: str | None = path_option("Also size the model in this config.json", label="Or its config.json")
    active: float | None = option(
        None,
        "Billions that each token passes through; empty takes a preset's",
        label="Active parameters",
        low=0,
        high=10**5,
    )
    weight_bits: int = option(16, "Of each weight, as it is stored", label="Weight bits", low=1, high=32)
    bandwidth: float = option(
        3350.0, "Of the GPU's memory, in GB/s; the default is an H100's", label="GPU", low=1, high=10**6
    )

    def check(self) -> None:
        own = self.config or (self.stack or "").strip()
        if self.preset in MODELS and own:
            raise InputError("give a preset, or a config or stack of your own, not both")
        if self.preset == OWN and not own:
            raise InputError("type your model's layers, or give its config.json")
        if self.config:
            self.forget("stack")
        elif self.stack:
            parse(self.stack)
        check_groups(self.heads, self.kv_heads)
        if self.file and self.timings == "here":
            raise InputError("give a file of timings or set timings to here, not both")
        self.recall()
        if self.timings == "here":
            self.throughput()

    def shaped_like(self, stack: Stack) -> "DecideConfig":
        """The one shape for all layers, if left at its default, becomes that of the model's softmax layer."""
        like = stack.softmax_layer()
        shape = {"heads": like.heads, "kv_heads": like.kv_heads or like.heads, "dim": like.dim}
        shape["layers"] = stack.layers
        untouched = all(getattr(self, name) == getattr(DecideConfig, name) for name in shape)
        fits = like.heads <= MOST_HEADS and 4 <= like.dim <= MOST_DIM
        return replace(self, **shape) if untouched and fits else self  # type: ignore[arg-type]

    def recall(self) -> RecallConfig:
        return RecallConfig(
            probe="pairs",
            mechanisms=("softmax", "window", *self.mechanisms),
            dims=(self.dim,),
            pairs=tuple(sorted({4, 16, 64, 256, 1024, 4096, self.pairs})),
            window_of=self.mechanisms[0],
            reads=512,
            beta=self.beta,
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
