"""Reading files up to a limit, and writing them without ever leaving half of one."""

import os
import secrets
import shutil
from pathlib import Path

from .errors import InputError
from .units import size


def check_writable(path: str | Path) -> None:
    """Refuse now a path that could not be written after a long run."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    needed = [path] if is_stream(path) else [Path(os.path.realpath(path)).parent, *[path] * path.exists()]
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(f"cannot write {path}: permission denied")


def same_file(a: str | Path, b: str | Path) -> bool:
    """Also through links, and for files that do not exist yet."""
    return (
        os.path.samefile(a, b)
        if os.path.exists(a) and os.path.exists(b)
        else os.path.realpath(a) == os.path.realpath(b)
    )


def is_stream(path: str | Path) -> bool:
    """Such as /dev/stdout or a pipe, which is written to and never replaced."""
    named = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return named or (os.path.exists(path) and not os.path.isfile(path))


def write_whole(path: str | Path, data: bytes) -> None:
    """An existing file is replaced only once the new one is whole. A link stays, and its file is replaced."""
    try:
        if is_stream(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        # A full disk names no file, and the draft's name means nothing to the user.
        error.filename, error.filename2 = str(path), None
        raise


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".linlens-{secrets.token_hex(6)}.part")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_whole(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path.name or path}: {error.strerror}") from None
    if len(data) > limit_bytes:
        raise InputError(f"{path.name} is larger than the limit of {size(limit_bytes)}")
    return data
