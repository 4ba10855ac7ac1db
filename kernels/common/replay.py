"""Running a call's launches again without the Python that planned them.

Planning and Triton's dispatch take longer than a small kernel runs. So the first call of each kind is noted
on a tape, and a later one only allocates its results and hands the compiled kernels new addresses.
That goes through Triton's private launcher, so where it is not one that we know, every call is a first call.
"""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from itertools import chain
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from triton.runtime import driver

from .call import KNOWN_RELEASES, Pool, tf32_allowed
from .launch import Launched, notes, with_dense_rows

Tensors = tuple[Tensor | None, ...]

_MOST_TAPES = 4096
_OPTIONS = {type(None), str, bool, int, float}  # any other field is a tensor
# How the signature begins of a launcher that takes the arguments that `_tape` lays out.
_KNOWN_LAUNCHER = ["gridX", "gridY", "gridZ", "stream", "function"]
_ALIGNMENT = 512  # of each buffer in the scratch memory, as PyTorch's allocator would place it
# What torch.compile's own code allocates with: (shape, strides, dtype), in a third of torch.empty's time.
_GUARDS = getattr(getattr(torch._C, "_dynamo", None), "guards", None)


def _allocator(device: str) -> Callable[..., Tensor]:
    """The private one, where this release of torch has it."""
    return getattr(_GUARDS, f"_empty_strided_{device}", None) or (
        lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=device)
    )


_EMPTY_ON_GPU, _EMPTY_ON_CPU = _allocator("cuda"), _allocator("cpu")


class Step(NamedTuple):
    run: Callable[..., None]
    arguments: list[Any]  # for `run`, less the stream and the addresses
    addresses: list[tuple[int, int, list[int]]]  # (position, slot, the strides of a view)


class Tape(NamedTuple):
    """Slots number the call's tensors: the inputs, then the results, then the scratch buffers."""

    results: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype] | None]  # shape, strides, dtype
    scratch_offsets: list[int]
    scratch_bytes: int
    steps: list[Step]
    # The steps hold bare handles. If two threads compile one kernel, Triton keeps one and unloads the other.
    kernels: list[Any]


_tapes: dict[tuple[Any, ...], Tape] = {}


def replayed(call: Callable[..., Tensors], x: Any, *more: Any) -> Any:
    """`call(x, *more)`, which may only allocate dense tensors, launch, and return those.

    `x` and each of `more` are named tuples of tensors and options, and `x` starts with a tensor.
    """
    first, device = x[0], x[0].get_device()
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return replayed(call, x, *more)

    # All that a plan or Triton's specialisation can depend on.
    key: list[Any] = [call, device, first.dtype == torch.float32 and tf32_allowed()]
    slots = []
    field: Any
    for field in sum(more, x):
        if type(field) in _OPTIONS:
            key.append(field)
        else:
            slots.append(address := field.data_ptr())
            key += field.shape, field.stride(), field.dtype, address % 16
    if (tape := _tapes.get(signature := tuple(key))) is None:
        return _first_call(signature, call, (x, *more))

    allocate = _EMPTY_ON_GPU if device >= 0 else _EMPTY_ON_CPU
    results = [each and allocate(*each) for each in tape.results]
    slots += [0 if each is None else each.data_ptr() for each in results]
    if tape.scratch_bytes:
        scratch = allocate((tape.scratch_bytes,), (1,), torch.uint8)
        start = scratch.data_ptr()
        slots += [start + offset for offset in tape.scratch_offsets]
    stream = driver.active.get_current_stream(device)
    for run, arguments, addresses in tape.steps:
        arguments = arguments.copy()
        arguments[3] = stream
        for position, slot, strides in addresses:
            arguments[position] = (slots[slot], *strides) if strides else slots[slot]
        run(*arguments)
    return tuple(results)


def _first_call(signature: tuple[Any, ...], call: Callable[..., Tensors], groups: tuple[Any, ...]) -> Tensors:
    def each_tensor(change: Callable[[Tensor], Tensor], group: Any) -> Any:
        return group._make(change(x) if isinstance(x, Tensor) else x for x in group)

    dense = [group if isinstance(group, Pool) else each_tensor(with_dense_rows, group) for group in groups]
    if any(a is not b for a, b in zip(chain(*dense), chain(*groups), strict=True)):
        return replayed(call, *dense)
    # The tape tells tensors apart by identity, and this call's q may be its k.
    inputs = [each_tensor(Tensor.detach, group) for group in groups]
    launches: list[Launched] = []
    (noting := copy_context()).run(notes.set, launches)
    results = noting.run(call, *inputs)
    if all(_known(each.compiled) for each in launches):
        if len(_tapes) >= _MOST_TAPES:
            _tapes.clear()
        _tapes[signature] = _tape([x for x in chain(*inputs) if isinstance(x, Tensor)], results, launches)
    return results


def _known(compiled: Any) -> bool:
    """Whether a tape can call this kernel's launcher. The interpreter has none."""
    return (
        triton.__version__.startswith(KNOWN_RELEASES)
        and all(hasattr(compiled, name) for name in ("run", "function", "packed_metadata"))
        and list(inspect.signature(compiled.run).parameters)[:5] == _KNOWN_LAUNCHER
    )


def _tape(inputs: list[Tensor], results: Tensors, launches: list[Launched]) -> Tape:
    slots = {id(x): slot for slot, x in enumerate((*inputs, *results)) if x is not None}
    offsets: list[int] = []
    scratch_bytes, steps = 0, []
    for compiled, programs, given in launches:
        # The grid, the stream, the kernel, and no hooks: Triton's own profiler sees only the first call.
        arguments = [programs, 1, 1, None, compiled.function, compiled.packed_metadata, None, None, None]
        addresses = []
        for argument in given:
            x, *strides = argument if isinstance(argument, tuple) else (argument,)
            if isinstance(x, Tensor):
                if id(x) not in slots:
                    slots[id(x)] = len(inputs) + len(results) + len(offsets)
                    offsets.append(scratch_bytes)
                    scratch_bytes += -(-x.nbytes // _ALIGNMENT) * _ALIGNMENT
                addresses.append((len(arguments), slots[id(x)], strides))
            arguments.append(None if isinstance(x, Tensor) else argument)
        steps.append(Step(compiled.run, arguments, addresses))
    layouts = [None if x is None else (tuple(x.shape), x.stride(), x.dtype) for x in results]
    return Tape(layouts, offsets, scratch_bytes, steps, [each.compiled for each in launches])
