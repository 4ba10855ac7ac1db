"""The table of mechanisms."""

from .cached import TOP, Cached, Softmax, top_k
from .delta import Delta
from .linear import Centred, Linear
from .rule import Rule

# Names that some experiments take beside the table's.
HYBRID = "hybrid"  # Gated DeltaNet, with softmax as the third of every four layers
NATIVE = "native"  # in each layer of a model, what it was trained with
MODEL = "model"  # the user's model as a whole
WINDOW = 64  # tokens, in a trained model's window

SOFTMAX = Softmax("softmax", "Softmax")
MECHANISMS: dict[str, Rule] = {
    each.name: each
    for each in (
        SOFTMAX,
        Cached("recency", "Softmax, recency bias", gate="constant"),
        Softmax("window", "Sliding window", windowed=True),
        Cached("topk", f"Softmax, top {TOP}", top_k),
        Linear("elu", "Linear, elu+1", "elu", row_sum=1),
        Centred("elu_centred", "Linear, elu+1, mean subtracted", "elu", row_sum=0),
        Linear("relu", "Linear, relu", "relu", row_sum=1),
        Linear("identity", "Linear, identity"),
        Linear("taylor", "Linear, Taylor", "taylor", row_sum=1),
        Linear("dpfp", "Linear, DPFP", "dpfp", row_sum=1),
        Linear("elu_gated", "Constant gate, elu+1", "elu", row_sum=1, gate="constant"),
        Linear("gated", "Constant gate", gate="constant"),
        Linear("selective", "Token gate", gate="token"),
        Linear("elu_selective", "Token gate, elu+1", "elu", row_sum=1, gate="token"),
        Linear("gla", "Feature gate, GLA", gate="feature"),
        Delta("delta", "Delta rule", beta="constant"),
        Delta("gated_delta", "Delta rule, constant gate", gate="constant", beta="constant"),
        Delta("deltanet", "DeltaNet", beta="token"),
        Delta("gated_deltanet", "Gated DeltaNet", gate="token", beta="token"),
        Delta("kda", "Kimi Delta Attention", gate="feature", beta="token"),
    )
}


def with_state() -> tuple[str, ...]:
    """Those whose bytes do not depend on the pairs, so that a window can be given as many."""
    return tuple(name for name, rule in MECHANISMS.items() if not rule.pair_bytes(1, 1))


def equal_window(D: int, Dv: int, against: str = "identity") -> int:
    """How many pairs a KV cache holds in the bytes of the state of the mechanism `against`."""
    return max(1, MECHANISMS[against].state_bytes(D, Dv, 0) // SOFTMAX.pair_bytes(D, Dv))
