"""The one registry of mechanisms. A mechanism is a row of the table at the end of this file.

The table loads without torch, so that settings can be checked at once; `mixing.py` runs a row.
"""

from dataclasses import dataclass
from typing import Literal

from linlens.core.widths import FEATURE_WIDTH

STATE_ITEM_BYTES = 4  # S and z are fp32
CACHE_ITEM_BYTES = 2  # a KV cache is normally kept in half precision


@dataclass(frozen=True)
class Mechanism:
    name: str
    label: str
    rule: Literal["softmax", "linear", "delta"]
    feature_map: str = "identity"
    # "constant" decays by γ at every token; "token" takes a log gate for each token from the caller.
    # For softmax a gate is a recency bias: the same log gates, added to the scores.
    gate: Literal["constant", "token"] | None = None
    windowed: bool = False  # softmax over the newest pairs only
    centred: bool = False  # the mean of the values is subtracted from each read

    @property
    def normalized(self) -> bool:
        return self.rule == "softmax" or self.feature_map != "identity"

    @property
    def signed(self) -> bool:
        """Whether weights can be negative."""
        return self.centred or not self.normalized

    def features(self, D: int) -> int:
        return FEATURE_WIDTH[self.feature_map](D)

    def state_bytes(self, D: int, Dv: int, length: int, window: int | None = None) -> int:
        """Bytes that one head must keep after `length` tokens."""
        if self.rule == "softmax":
            kept = min(length, window or equal_window(D, Dv)) if self.windowed else length
            return kept * (D + Dv) * CACHE_ITEM_BYTES
        return (self.features(D) * (Dv + self.normalized) + self.centred * Dv) * STATE_ITEM_BYTES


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
        Mechanism("delta", "Delta rule", "delta"),
        Mechanism("gated_delta", "Gated delta rule", "delta", gate="constant"),
    )
}
