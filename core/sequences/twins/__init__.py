"""Twins: small language models that differ only in their attention. Their names load without torch."""

from pathlib import Path
from typing import Any

from ...mechanisms.table import HYBRID

TWINS = ("softmax", "window", "elu", "elu_selective", "identity", "gated_deltanet", HYBRID)
CONTEXT = 1024  # tokens
# Of a twin's recipe: what twins must share to be compared, and what it may leave out.
BUDGET = "layers", "dim", "steps", "batch", "length"
UNSTATED: dict[str, Any] = {"pattern": "linear", "edition": 1}
PREFIX = "twins/"
# In a folder that `pretrain` wrote.
CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "model.safetensors"
TOKENIZER, RESULT = "tokenizer.json", "result.json"
RUN_FILES = CHECKPOINT, WEIGHTS, TOKENIZER, RESULT
# examples/ is beside core/ both in a checkout and in a wheel.
SHIPPED = Path(__file__).resolve().parents[3] / "examples" / "twins"
MODELS = tuple(PREFIX + name for name in TWINS)
ALL = "twins"  # as a model's name, where several can be run
