"""Telling a user's text file from their tensors, without torch."""

from pathlib import Path

from ..runs import InputError
from ..runs.textfile import Text, read_text
from .limits import MOST_CHARACTERS

_SUFFIXES = (".npz", ".safetensors", ".npy", ".pt", ".pth", ".pkl", ".pickle", ".bin", ".ckpt")
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def holds_tensors(path: Path) -> bool:
    """Whether a file is meant as tensors rather than text, by its name or its first bytes."""
    return container(path) is not None or path.suffix.lower() in _SUFFIXES


def container(path: Path) -> str | None:
    """What the first bytes say: safetensors, zip, npy, pickle or None."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        raise InputError(f"cannot read {path.name or path}: {error.strerror}") from None
    # A safetensors file begins with its header's length, which can look like anything else.
    if start[4:] == b"\0\0\0\0{":
        return "safetensors"
    marks = {"zip": (b"PK\3\4", b"PK\5\6"), "npy": (b"\x93NUMPY",), "pickle": _PICKLES}
    return next((kind for kind in marks if start.startswith(marks[kind])), None)


def text_of(path: Path, charset: str | None) -> Text:
    """A text file's words. The line ends and blanks that editors leave at its end are not among them."""
    text, charset = read_text(path, 4 * MOST_CHARACTERS, charset)
    if not text.strip():
        raise InputError(f"{path.name} is empty")
    return Text(text.rstrip(), charset)
