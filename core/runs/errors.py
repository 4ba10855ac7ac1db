"""The error that is shown to users, and the parts of its message that a page words in its own way."""

from typing import NamedTuple


class InputError(ValueError):
    """Input that linlens refuses. The message is one line that names the cause and, if it can, the fix.

    It may come in parts: `InputError(OptionName("dim"), " is too large for ", MechanismName(name))`.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class OptionName(str):
    """A page shows the label of its control."""


class MechanismName(str):
    """A page shows its label."""


class Advice(NamedTuple):
    """Another way out, at a message's end. A page that has no control for it leaves it out."""

    verb: str
    option: str

    def __str__(self) -> str:
        return f", or {self.verb} {self.option}"


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def brief(error: BaseException) -> str:
    return type(error).__name__ + f": {first_line(error)}" * bool(str(error).strip())


def out_of_memory(error: BaseException) -> InputError | None:
    """The refusal to show if `error` is Python's, the CPU allocator's or CUDA's way to run out of memory."""
    text = str(error).lower() if isinstance(error, RuntimeError) else ""
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return InputError("the device ran out of memory; choose smaller sizes")
    return None
