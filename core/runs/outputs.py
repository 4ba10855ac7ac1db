"""How every output file and folder is claimed and written.

A file is replaced only if the user named it, it is still as they saw it, and what takes its place is whole.
Otherwise the output goes beside it, under the first free name: r-2.json, r-3.json.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .errors import InputError

_LOCK = ".linlens.lock"


class Output:
    """A file that is claimed before the work, so that a refusal comes at once, and written after it."""

    def __init__(self, path: str | Path, uses: Iterable[str | None] = (), what: str = "") -> None:
        """`uses` are the command's other files. With `what`, writing says where that went."""
        self.path, self._what = Path(path), what
        _check_writable(self.path)
        for other in filter(None, uses):
            if not is_stream(path) and _same_file(path, other):
                cause = f"writing {path} would replace {other}, which this command also uses"
                raise InputError(f"{cause}; name another")
        self._found = _stamp(self.path)

    def write(self, data: bytes, partial: bool = False) -> None:
        """`partial` is for the part of a run that was stopped. A link stays, and its file is replaced."""
        path, draft = self.path, _real(self.path).with_name(f".linlens-{secrets.token_hex(6)}.part")
        try:
            if is_stream(path):
                path.write_bytes(data)
            else:
                draft.write_bytes(data)
                if self._found is None or partial or _stamp(path) != self._found:
                    path = _reserved(path)
                shutil.copymode(path, draft)
                draft.replace(_real(path))
                self._found = _stamp(path) if path == self.path else self._found
        except OSError as error:
            # A full disk names no file, and the draft's name means nothing to the user.
            error.filename, error.filename2 = str(path), None
            raise
        finally:
            with suppress(OSError):
                draft.unlink()
        if self._what or path != self.path:
            kept = f"; {self.path} is as it was" * (path != self.path)
            print(f"wrote {self._what or 'the output'} to {path}{kept}", file=sys.stderr)


def free_name(path: str | Path) -> str:
    """For an output that the user has not named: `path`, or the first name after it that no file has."""
    return str(next(name for name in _names(Path(path)) if not os.path.lexists(name)))


@contextmanager
def claimed_folder(folder: Path, option: str = "out") -> Iterator[None]:
    """The folder, for this run alone. The system frees the lock even if the process is killed."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{option} must be a folder, and {folder} is a file")
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}; wait for it, or name another folder") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # a run that wrote nothing leaves nothing
            for each in made:
                each.rmdir()


def is_stream(path: str | Path) -> bool:
    """Such as /dev/stdout or a pipe, which is written to and never replaced."""
    named = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return named or (os.path.exists(path) and not os.path.isfile(path))


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    needed = [path] if is_stream(path) else [_real(path).parent, *[path] * path.exists()]
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(f"cannot write {path}: permission denied")


def _same_file(a: str | Path, b: str | Path) -> bool:
    """Also through links, and for files that do not exist yet."""
    return os.path.samefile(a, b) if os.path.exists(a) and os.path.exists(b) else _real(a) == _real(b)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """What changes when anyone writes the file. None if there is none."""
    found = path.stat() if path.exists() else None
    return found and (found.st_ino, found.st_mtime_ns, found.st_size)


def _names(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{n}") for n in count(2))


def _reserved(path: Path) -> Path:
    """The first free name, made as an empty file so that no other run can take it too."""
    names = _names(path)
    while True:
        with suppress(FileExistsError):
            _real(name := next(names)).touch(exist_ok=False)
            return name
