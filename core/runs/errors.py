"""The error that is shown to users as it stands."""


class InputError(ValueError):
    """Input that linlens refuses. The message is one line that names the cause and, if it can, the fix."""


def out_of_memory(error: BaseException) -> InputError | None:
    """The refusal to show if `error` is Python's, the CPU allocator's or CUDA's way to run out of memory."""
    text = str(error).lower() if isinstance(error, RuntimeError) else ""
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return InputError("the device ran out of memory; choose smaller sizes")
    return None
