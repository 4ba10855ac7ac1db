"""A row for each stretch of steps."""

from ..declaration import Declaration, record

DECLARATION = Declaration(
    rows=record(numbers="step loss"),
    arrays={"held_out": float, "recipe": record("mechanism pattern tokenizer texts", "*")},
    folder="out",
    served=False,
)
