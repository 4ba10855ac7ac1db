"""Reading q, k and v from an .npz or .safetensors file that nobody has vouched for."""

import math
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..runs import InputError
from .files import container

MOST_BYTES = 256 * 2**20  # of the file, and of its q, k and v as fp32
LARGEST = 65_504  # fp16's largest; beyond it, products of features can overflow fp32

_NAMES = {"q": ("q", "query", "queries"), "k": ("k", "key", "keys"), "v": ("v", "value", "values")}
_OPTIONAL = {"beta": ("beta",), "log_gate": ("log_gate",)}
_DAMAGE = (zipfile.BadZipFile, zlib.error, SafetensorError, TokenError, SyntaxError, EOFError, OSError)


def read_arrays(path: Path) -> dict[str, Tensor]:
    """q, k and v, and `beta` and `log_gate` if they are there, in fp32 and in their saved shapes."""
    kind = container(path)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MOST_BYTES >> 20} MiB")
    if kind == "pickle":
        raise _pickled(path)
    if kind == "npy":
        raise InputError(f"{path.name} holds one array; save three with numpy.savez(file, q=q, k=k, v=v)")
    if kind is None:
        raise InputError(f"{path.name} is corrupt, or is not an .npz or .safetensors file")
    try:
        arrays = _read_npz(path) if kind == "zip" else _read_safetensors(path)
    except InputError:
        raise
    except (*_DAMAGE, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path.name} is corrupt: {' '.join(str(error).split())[:120]}") from None
    return {name: _checked(name, x, path) for name, x in arrays.items()}


def _pickled(path: Path) -> InputError:
    return InputError(
        f"{path.name} holds pickled objects, which can run code and are never loaded; "
        "save plain arrays with numpy.savez or safetensors"
    )


def _find(names: Iterable[str], path: Path) -> dict[str, str]:
    """The file's own name for each array that is used."""
    names, found = list(names), {}
    for wanted, spellings in (_NAMES | _OPTIONAL).items():
        matches = [name for name in names if name.lower().removesuffix(".npy") in spellings]
        if len(matches) > 1 or (not matches and wanted in _NAMES):
            held = ", ".join(repr(name.removesuffix(".npy")[:30]) for name in names[:8]) or "nothing"
            raise InputError(f"{path.name} needs exactly one array named {wanted}; it holds {held}")
        if matches:
            found[wanted] = matches[0]
    return found


def _check_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        limit = f"the limit of {MOST_BYTES >> 20} MiB"
        raise InputError(f"{path.name} would unpack to {size >> 20:,} MiB, past {limit}")


def _read_npz(path: Path) -> dict[str, Tensor]:
    with zipfile.ZipFile(path) as archive:
        if any(name.endswith(".pkl") for name in archive.namelist()):  # what torch.save writes
            raise _pickled(path)
        _check_size(sum(member.file_size for member in archive.infolist()), path)
        names = _find(archive.namelist(), path)
        # NumPy allocates whatever a header claims, so the headers are read first.
        _check_size(sum(4 * _declared_numbers(archive, name, path) for name in names.values()), path)
        arrays = {ours: npy.read_array(archive.open(x), allow_pickle=False) for ours, x in names.items()}
    with np.errstate(over="ignore"):  # an overflow becomes infinity, which is refused later
        return {name: torch.from_numpy(np.array(x, np.float32, order="C")) for name, x in arrays.items()}


def _declared_numbers(archive: zipfile.ZipFile, name: str, path: Path) -> int:
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{path.name} is compressed in a way that numpy.savez_compressed does not write")
    with archive.open(name) as member:
        old = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
    if dtype.hasobject:
        raise _pickled(path)
    if dtype.kind not in "fiu":
        raise InputError(f"{name.removesuffix('.npy')} in {path.name} must hold real numbers, not {dtype}")
    return abs(math.prod(shape))


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    with safe_open(path, framework="pt") as file:
        names = _find(file.keys(), path)
        _check_size(sum(4 * math.prod(file.get_slice(name).get_shape()) for name in names.values()), path)
        arrays = {ours: file.get_tensor(name) for ours, name in names.items()}
    for name, x in arrays.items():
        if x.is_complex() or x.dtype == torch.bool:
            raise InputError(f"{name} in {path.name} must hold real numbers, not {x.dtype}")
    # A copy outlives the mapped file.
    return {name: x.to(torch.float32, copy=True) for name, x in arrays.items()}


def _checked(name: str, x: Tensor, path: Path) -> Tensor:
    if x.numel() == 0:
        raise InputError(f"{name} in {path.name} is empty: its shape is {list(x.shape)}")
    if name == "log_gate" and not (x <= 0).all():
        raise InputError(f"log_gate in {path.name} is a logarithm, so it must be ≤ 0 and not NaN")
    if name == "beta" and not ((x >= 0) & (x <= 2)).all():
        raise InputError(f"beta in {path.name} must lie from 0 to 2")
    largest = 0 if name in _OPTIONAL else x.abs().max().item()  # a gate of −∞ is a reset
    if math.isnan(largest):
        at = [int(i) for i in torch.unravel_index(x.isnan().byte().argmax(), x.shape)]
        raise InputError(f"{name} in {path.name} holds NaN, first at {at}")
    if largest > LARGEST:
        what = "infinity" if math.isinf(largest) else f"a value of size {largest:.3g}"
        raise InputError(f"{name} in {path.name} holds {what}; values must be finite and within ±{LARGEST:,}")
    return x
