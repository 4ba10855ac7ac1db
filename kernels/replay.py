"""Running a call's launches again without the Python that planned them.

Planning and Triton's dispatch take longer than a small kernel runs. So the first call of each kind is noted
on a tape, and a later one only allocates its results and hands the compiled kernels new addresses.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.runtime import driver

from linlens.kernels.launch import Launched, noting, tf32_allowed, with_dense_rows

Tensors = tuple[Tensor | None, ...]

_MOST_TAPES = 4096
_ALIGNMENT = 512  # of each buffer in the scratch memory, as PyTorch's allocator would place it


class Step(NamedTuple):
    run: Callable[..., None]
    arguments: list[Any]  # for `run`, less the stream and the addresses
    addresses: list[tuple[int, int, tuple[int, ...] | None]]  # (position, slot, the strides of a view)


class Tape(NamedTuple):
    """Slots number the call's tensors: the inputs, then the results, then the scratch buffers."""

    results: list[tuple[torch.Size, torch.dtype] | None]
    scratch_offsets: list[int]
    scratch_bytes: int
    steps: list[Step]


_tapes: dict[tuple[Any, ...], Tape] = {}


def replayed(call: Callable[..., Tensors], tensors: Tensors, options: tuple[Any, ...]) -> Any:
    """`call(*tensors, *options)`, which may only allocate dense tensors, launch, and return those."""
    first = tensors[0]
    assert first is not None
    device = first.get_device()
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return replayed(call, tensors, options)

    # All that a plan or Triton's specialisation can depend on.
    key: list[Any] = [call, options, device, first.dtype == torch.float32 and tf32_allowed()]
    slots = []
    for x in tensors:
        if x is None:
            slots.append(0)
            key.append(None)
        else:
            slots.append(address := x.data_ptr())
            key += x.shape, x.stride(), x.dtype, address % 16
    if (tape := _tapes.get(signature := tuple(key))) is None:
        return _first_call(signature, call, tensors, options)

    # new_empty parses separate sizes twice as fast as a tuple of them.
    results = [each and first.new_empty(*each[0], dtype=each[1]) for each in tape.results]
    slots += [0 if x is None else x.data_ptr() for x in results]
    if tape.scratch_bytes:
        scratch = first.new_empty(tape.scratch_bytes, dtype=torch.uint8)
        start = scratch.data_ptr()
        slots += [start + offset for offset in tape.scratch_offsets]
    stream = driver.active.get_current_stream(device)
    for run, arguments, addresses in tape.steps:
        arguments = arguments.copy()
        arguments[3] = stream
        for position, slot, strides in addresses:
            arguments[position] = slots[slot] if strides is None else (slots[slot], *strides)
        run(*arguments)
    return tuple(results)


def _first_call(
    signature: tuple[Any, ...], call: Callable[..., Tensors], tensors: Tensors, options: tuple[Any, ...]
) -> Tensors:
    dense = tuple(None if x is None else with_dense_rows(x) for x in tensors)
    if any(a is not b for a, b in zip(dense, tensors, strict=True)):
        return replayed(call, dense, options)
    # The tape tells tensors apart by identity, and this call's q may be its k.
    inputs = tuple(None if x is None else x.detach() for x in tensors)
    with noting() as launches:
        results = call(*inputs, *options)
    if all(each.compiled for each in launches):  # the interpreter compiles nothing
        if len(_tapes) >= _MOST_TAPES:
            _tapes.clear()
        _tapes[signature] = _tape(inputs, results, launches)
    return results


def _tape(inputs: Tensors, results: Tensors, launches: list[Launched]) -> Tape:
    slots = {id(x): slot for slot, x in enumerate((*inputs, *results)) if x is not None}
    offsets: list[int] = []
    scratch_bytes, steps = 0, []
    for compiled, programs, given in launches:
        # The grid, the stream, the kernel, and no hooks: Triton's own profiler sees only the first call.
        arguments = [programs, 1, 1, None, compiled.function, compiled.packed_metadata, None, None, None]
        addresses = []
        for argument in given:
            x, strides = (argument[0], argument[1:]) if isinstance(argument, tuple) else (argument, None)
            if isinstance(x, Tensor):
                if id(x) not in slots:
                    slots[id(x)] = len(inputs) + len(results) + len(offsets)
                    offsets.append(scratch_bytes)
                    scratch_bytes += -(-x.nbytes // _ALIGNMENT) * _ALIGNMENT
                addresses.append((len(arguments), slots[id(x)], strides))
            arguments.append(None if isinstance(x, Tensor) else argument)
        steps.append(Step(compiled.run, arguments, addresses))
    return Tape([None if x is None else (x.shape, x.dtype) for x in results], offsets, scratch_bytes, steps)
