"""Reading a file up to a limit."""

from itertools import islice
from pathlib import Path

from .errors import InputError
from .units import size

_BLOCK = 2**20  # one read up to the limit would allocate all of it


def read_whole(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"".join(islice(iter(lambda: file.read(_BLOCK), b""), limit_bytes // _BLOCK + 1))
    except OSError as error:
        raise InputError(f"cannot read {path.name or path}: {error.strerror}") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path.name} is larger than the limit of {size(limit_bytes)}")
    return data
