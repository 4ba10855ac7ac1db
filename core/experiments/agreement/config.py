"""Settings for running the forms and the kernel side by side, and for checking a rule."""

from dataclasses import dataclass

from ....kernels.common.limits import KERNEL_CHUNKS
from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, MechanismName, OptionName, option
from ..options import device_option, dim_option, seed_option


@dataclass(frozen=True)
class AgreementConfig(Config):
    mechanisms: tuple[str, ...] = option(
        ("elu", "elu_gated", "delta"), "What to run each way.", choices=MECHANISMS
    )
    equal_to: str | None = option(
        None, "A mechanism that each of them should equal.", label="Should equal", choices=MECHANISMS
    )
    length: int = option(200, "Tokens. It need not be a multiple of the chunk.", low=1, high=2048)
    dim: int = dim_option(64, 2, 128)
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
    seed: int = seed_option()
    device: str = device_option()

    def check(self) -> None:
        for name in self.mechanisms:
            if MECHANISMS[name].features(self.dim) * self.dim * self.length > 2**26:
                slow = f" at d = {self.dim} is too slow token by token; lower "
                raise InputError(MechanismName(name), slow, OptionName("dim"), " or ", OptionName("length"))
