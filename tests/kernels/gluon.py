"""A stand-in for Gluon that runs in Triton's interpreter, so that the kernels for Hopper are tested on a CPU.

Layouts mean nothing here. A copy fills its tile with NaN until it is awaited, and a product reads its
operands only then, so one that is used too soon, or overwritten too soon, gives a wrong answer. Specialised
warps take turns, and one group of them runs as far ahead of the others as its barriers let it.
"""

import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threading import Condition, local
from types import SimpleNamespace

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter

from linlens.kernels.common import features

jit = import_module("triton.runtime.jit")

copies, products = deque([[]]), deque()


class Layout:
    def __init__(self, *_, **__):
        pass


class Shared:
    layout = Layout()

    def __init__(self, cells, dtype):
        self.cells, self.dtype, self.shape = cells, dtype, cells.shape

    def index(self, i):
        return Shared(self.cells[int(i)], self.dtype)

    def slice(self, start, length, dim=0):
        return Shared(
            self.cells[(slice(None),) * dim + (slice(int(start), int(start) + int(length)),)], self.dtype
        )

    def permute(self, order):
        return Shared(self.cells.transpose(order), self.dtype)

    def store(self, x):
        self.cells[...] = _numbers(x)

    def load(self, layout):
        return _tensor(self.cells).to(self.dtype)


def _numbers(x):
    return x.cells if isinstance(x, Shared) else x.to(tl.float32).handle.data


def _tensor(numbers):
    handle = interpreter.TensorHandle(numbers.astype(np.float32), tl.float32)
    return tl.tensor(handle, tl.block_type(tl.float32, list(numbers.shape)))


def _allocate(dtype, shape, layout, value=None):
    empty = np.full([int(n) for n in shape], np.nan, np.float32)
    return Shared(empty if value is None else _numbers(value), dtype)


def _copy(tile, pointers, mask=None):
    tile.cells[...] = np.nan
    copies[-1].append((tile, _numbers(tl.load(pointers, mask, None if mask is None else 0))))


def _await_copies(pending):
    while len(copies) > int(pending) + 1:
        for tile, numbers in copies.popleft():
            tile.cells[...] = numbers


def _multiply(a, b, total, **_):
    products.append(product := SimpleNamespace(operands=(a, b, total)))
    return product


def _await_products(pending, wanted):
    while len(products) > int(pending):
        product = products.popleft()
        a, b, total = product.operands
        product.result = _dot(a, b, getattr(total, "result", total))
    results = tuple(x if isinstance(x, tl.tensor) else x.result for x in wanted)
    return results[0] if len(results) == 1 else results


def _dot(a, b, total):
    return _tensor(_numbers(total) + _numbers(a) @ _numbers(b))


class Turns:
    """Runs each group of warps in a thread, and at every mbarrier passes to the first that can go on."""

    leader = 0  # which group is the first

    def __init__(self):
        self.changed, self.own = Condition(), local()

    def specialize(self, groups, warps, registers):
        order = sorted(range(len(groups)), key=lambda group: group != self.leader)
        self.waits = dict.fromkeys(order, lambda: True)
        with ThreadPoolExecutor(len(groups)) as pool:
            runs = [pool.submit(self._run, group, *groups[group]) for group in order]
        if errors := [run.exception() for run in runs if run.exception()]:
            raise ExceptionGroup("in specialised warps", errors)

    def _run(self, group, function, arguments):
        self.own.group = group
        with self.changed, np.errstate(over="ignore"):  # scores above the diagonal may, before their mask
            try:
                self._pause(lambda: True)
                function(*arguments)
            finally:
                del self.waits[group]
                self.changed.notify_all()

    def _pause(self, until):
        self.waits[self.own.group] = until
        self.changed.notify_all()
        self.changed.wait_for(lambda: self._next() in (self.own.group, None))
        assert until(), "every group waits for another"

    def _next(self):
        return next((group for group, until in self.waits.items() if until()), None)

    def init(self, barrier, count):
        assert count == 1
        barrier.cells[...] = 0  # the parity of its unfinished phase

    def arrive(self, barrier):
        barrier.cells[...] = 1 - barrier.cells
        self._pause(lambda: True)

    def wait(self, barrier, parity):
        self._pause(lambda: barrier.cells[0] != int(parity))

    MBarrierLayout = Layout


turns = Turns()


def _assembly(text, constraints, operands, dtype, pure, pack):
    if text != features.ELU_PAIR:
        assert "prefetch" in text.value
        return None
    x, ones = map(_numbers, operands)
    return _tensor(np.maximum(x + ones, np.minimum(np.exp(np.minimum(x, 0)), ones))).to(dtype)


def _jit(function=None, **options):
    if function is None:
        return _jit
    function.__globals__["tl"] = tl  # by which the interpreter finds the language
    return triton.jit(function)


class Language:
    SliceLayout = BlockedLayout = DotOperandLayout = NVMMASharedLayout = SwizzledSharedLayout = Layout
    NVMMADistributedLayout = Layout
    allocate_shared_memory = staticmethod(_allocate)
    arange = staticmethod(lambda start, end, layout: tl.arange(start, end))
    full = staticmethod(lambda shape, value, dtype, layout: tl.full(shape, value, tl.float32).to(dtype))
    zeros = staticmethod(lambda shape, dtype, layout: tl.full(shape, 0, dtype))
    convert_layout = multiple_of = max_contiguous = staticmethod(lambda x, *_: x)
    atomic_add = staticmethod(
        lambda to, x, mask, sem: tl.store(to, tl.load(to, mask, 0).to(tl.float32) + x, mask)
    )
    to_tensor = staticmethod(lambda n: tl.full([], n, tl.int32))
    num_warps = staticmethod(lambda: 4)
    barrier = staticmethod(lambda: None)
    warp_specialize, inline_asm_elementwise = turns.specialize, staticmethod(_assembly)

    def __getattr__(self, name):
        return getattr(tl, name)


def install(monkeypatch):
    """Until the test ends. Conversions to bf16 round, as on a GPU."""
    truncate = interpreter.InterpreterBuilder.cast_impl

    def cast(builder, x, to):
        if (x.dtype.scalar, to.scalar) == (tl.float32, tl.bfloat16):
            bits = torch.tensor(x.data).bfloat16().view(torch.int16).numpy().view(np.uint16)
            return interpreter.TensorHandle(bits, tl.bfloat16)
        return truncate(builder, x, to)

    def less(builder, *pair):  # the interpreter would compare the bits of bf16
        return builder.binary_op(*(truncate(builder, x, tl.float32) for x in pair), np.less)

    async_copy = SimpleNamespace(
        async_load=_copy, commit_group=lambda: copies.append([]), wait_group=_await_copies
    )
    hopper = SimpleNamespace(
        async_copy=async_copy, warpgroup_mma=_multiply, warpgroup_mma_wait=_await_products, mma_v2=_dot,
        fence_async_shared=lambda: None, mbarrier=turns,
    )  # fmt: skip
    gluon = SimpleNamespace(jit=_jit, constexpr_function=triton.constexpr_function, language=Language())
    with monkeypatch.context() as importing:
        for name, module in (
            ("triton.experimental", SimpleNamespace(gluon=gluon)),
            ("triton.experimental.gluon", gluon),
            ("triton.experimental.gluon.language.nvidia", SimpleNamespace(hopper=hopper)),
            ("triton.experimental.gluon.language.nvidia.hopper", hopper),
        ):
            importing.setitem(sys.modules, name, module)
        for name in ("prepare", "walks", "by_head", "by_feature"):
            import_module(f"linlens.kernels.gated_delta.hopper.{name}")
        import_module("linlens.kernels.linear_attention.hopper.walk")
    monkeypatch.setattr(tl.block_type, "layout", Layout(), raising=False)
    monkeypatch.setattr(interpreter.InterpreterBuilder, "cast_impl", cast)
    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fcmpOLT", less)
    monkeypatch.setitem(jit.type_canonicalisation_dict, "gl.constexpr", "constexpr")
