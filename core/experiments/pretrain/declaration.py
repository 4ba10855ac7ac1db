"""A row for each stretch of steps."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record(numbers="step loss"),
    arrays={"held_out": float, "recipe": record("mechanism pattern tokenizer texts", "*")},
    budget=("size", "layers", "steps", "batch", "length", "texts", "drills", "tokenizer", "model"),
    folder="out",
    served=False,
)
