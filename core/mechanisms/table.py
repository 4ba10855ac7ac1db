"""The table of mechanisms. It loads without torch, so that settings can be checked at once."""

from dataclasses import dataclass
from typing import Literal

from ..attention.features import FEATURE_MAPS, Phi
from ..runs.errors import InputError

STATE_ITEM_BYTES = 4  # S and z are fp32
CACHE_ITEM_BYTES = 2  # a KV cache is normally kept in half precision
# Where an experiment has one gate for a token, the features forget at from 1/SPREAD to SPREAD times its rate.
SPREAD = 4.0
# Names that some experiments take beside the table's.
HYBRID = "hybrid"  # Gated DeltaNet, with softmax as the third of every four layers
NATIVE = "native"  # in each layer of a model, what it was trained with
MODEL = "model"  # the user's model as a whole


@dataclass(frozen=True)
class Mechanism:
    name: str
    label: str
    rule: Literal["softmax", "linear", "delta"]
    feature_map: str = "identity"  # its name in `FEATURE_MAPS`
    # One number for all tokens, one for each, or one for each of its features.
    # For softmax a gate is a recency bias: it adds to the scores.
    gate: Literal["constant", "token", "feature"] | None = None
    beta: Literal["constant", "token"] | None = None
    windowed: bool = False  # softmax over the newest pairs only
    centred: bool = False  # the mean of the values is subtracted from each read
    unnormalized: bool = False  # although its features are positive
    own_gate: Phi | None = None  # keys to log gates, in place of what an experiment offers
    built_in: bool = True
    has_parameters: bool = False  # a registered function of it holds weights that ask for a gradient

    @property
    def has_state(self) -> bool:
        """Whether it keeps a state of fixed size, where softmax keeps a KV cache."""
        return self.rule != "softmax"

    @property
    def normalized(self) -> bool:
        positive = FEATURE_MAPS[self.feature_map].positive
        return self.rule == "softmax" or (self.rule == "linear" and positive and not self.unnormalized)

    @property
    def selective(self) -> bool:
        """Whether an experiment gives it a gate for each token."""
        return self.gate in ("token", "feature") and self.own_gate is None

    @property
    def told(self) -> bool:
        """Whether a probe tells it what is filler, through a gate or a β for each token."""
        return self.selective or (self.beta == "token" and not self.gate)

    @property
    def signed(self) -> bool:
        """Whether its weights are no distribution: they can be negative, or of any size."""
        return self.centred or not self.normalized

    def check_trainable(self) -> None:
        if self.has_parameters:
            raise InputError(
                f"a function of {self.name} has parameters of its own, which training would not change; "
                "freeze them with requires_grad_(False) before you register it, or use a gate that is "
                "learned: gate='token' or 'feature'"
            )

    def features(self, D: int) -> int:
        return FEATURE_MAPS[self.feature_map].width(D)

    def state_bytes(self, D: int, Dv: int, length: int, window: int | None = None) -> int:
        """Bytes that one head must keep after `length` tokens."""
        if not self.has_state:
            kept = min(length, window or equal_window(D, Dv)) if self.windowed else length
            return kept * (D + Dv) * CACHE_ITEM_BYTES
        return (self.features(D) * (Dv + self.normalized) + self.centred * Dv) * STATE_ITEM_BYTES

    def token_work(self, D: int) -> int:
        """Roughly the operations that it takes to write or read one pair."""
        F = self.features(D)
        work = 16 * F * (D + 64) if self.rule == "delta" else 2 * F * (D + 128)
        return work * (4 if self.gate == "feature" else 1)

    def weights_work(self, N: int, D: int) -> int:
        """Roughly the multiplications in one head's N × N weights."""
        products = max(64, self.features(D)) * (4 if self.gate == "feature" else 1)
        state = 64 * self.features(D) * D * self.has_state  # to make and move it, however short the sequence
        return N * N * (products + (N if self.rule == "delta" else 0)) + state

    def head_numbers(self, N: int, D: int) -> int:
        """Roughly the numbers in the largest tensor that one head's output takes in PyTorch."""
        if not self.has_state:
            return N * (N if self.gate else D)
        return self.features(D) * max(N, D, min(N, 16) ** 2 * (self.gate == "feature"))


def with_state() -> tuple[str, ...]:
    return tuple(name for name, each in MECHANISMS.items() if each.has_state)


def equal_window(D: int, Dv: int, against: str = "identity") -> int:
    """How many pairs a KV cache holds in the bytes of the state of the mechanism `against`."""
    return max(1, MECHANISMS[against].state_bytes(D, Dv, 0) // ((D + Dv) * CACHE_ITEM_BYTES))


MECHANISMS = {
    each.name: each
    for each in (
        Mechanism("softmax", "Softmax", "softmax"),
        Mechanism("recency", "Softmax, recency bias", "softmax", gate="constant"),
        Mechanism("window", "Sliding window", "softmax", windowed=True),
        Mechanism("elu", "Linear, elu+1", "linear", "elu"),
        Mechanism("elu_centred", "Linear, elu+1, mean subtracted", "linear", "elu", centred=True),
        Mechanism("relu", "Linear, relu", "linear", "relu"),
        Mechanism("identity", "Linear, identity", "linear"),
        Mechanism("taylor", "Linear, Taylor", "linear", "taylor"),
        Mechanism("dpfp", "Linear, DPFP", "linear", "dpfp"),
        Mechanism("elu_gated", "Constant gate, elu+1", "linear", "elu", gate="constant"),
        Mechanism("gated", "Constant gate", "linear", gate="constant"),
        Mechanism("selective", "Token gate", "linear", gate="token"),
        Mechanism("elu_selective", "Token gate, elu+1", "linear", "elu", gate="token"),
        Mechanism("gla", "Feature gate, GLA", "linear", gate="feature"),
        Mechanism("delta", "Delta rule", "delta", beta="constant"),
        Mechanism("gated_delta", "Delta rule, constant gate", "delta", gate="constant", beta="constant"),
        Mechanism("deltanet", "DeltaNet", "delta", beta="token"),
        Mechanism("gated_deltanet", "Gated DeltaNet", "delta", gate="token", beta="token"),
        Mechanism("kda", "Kimi Delta Attention", "delta", gate="feature", beta="token"),
    )
}
