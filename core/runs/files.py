"""Reading files up to a limit, and writing them without ever leaving half of one."""

import os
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
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


def write_whole(path: str | Path, data: bytes) -> None:
    """An existing file is replaced only once the new one is whole."""
    path = Path(path)
    if path.is_symlink() or (path.exists() and not path.is_file()):  # /dev/stdout or a pipe must stay one
        path.write_bytes(data)
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(data)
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
