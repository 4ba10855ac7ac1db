"""Changes to Triton's interpreter: one makes it quicker, and one makes it check addresses."""

import os
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves


def confine(monkeypatch):
    """Until the test ends, a kernel that reads or writes outside its arguments' memory raises."""
    from triton.runtime.interpreter import InterpreterBuilder

    from linlens.kernels.common import launch

    spans, dispatch = [], launch.dispatch

    def noted(kernel, programs, plan, arguments):
        storages = [x.untyped_storage() for x in tree_leaves(arguments) if torch.is_tensor(x)]
        spans[:] = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]
        return dispatch(kernel, programs, plan, arguments)

    def checked(access, mask_at):
        def check(builder, pointers, *rest, **named):
            if (live := pointers.data[rest[mask_at].data]).size:
                low, high = live.min(), live.max()
                assert any(first <= low and high < end for first, end in spans), "a stray address"
            return access(builder, pointers, *rest, **named)

        return check

    monkeypatch.setattr(launch, "dispatch", noted)
    for name, mask_at in (("create_masked_load", 0), ("create_masked_store", 1)):
        monkeypatch.setattr(InterpreterBuilder, name, checked(getattr(InterpreterBuilder, name), mask_at))


@pytest.fixture(scope="session", autouse=True)
def kept_types():
    """Most of its time goes on working out the same few types again. This keeps them.

    It goes by the private classes of one release, so any other runs as it is. No arithmetic changes.
    """
    if os.environ.get("TRITON_INTERPRET") != "1" or find_spec("triton") is None:
        return
    import triton

    if triton.__version__.startswith("3.9."):
        _keep_types()


@cache
def _keep_types():
    from triton.language import core
    from triton.language.semantic import TritonSemantic
    from triton.runtime import interpreter

    blocks, tensors, dtypes, broadcasts, uncast = {}, {}, {}, {}, set()
    new_block, new_tensor = core.block_type.__init__, core.tensor.__init__
    find_dtype, find_broadcast = interpreter._get_np_dtype, TritonSemantic.broadcast_impl_value
    find_operands = TritonSemantic.binary_op_type_checking_impl

    def block(self, element_ty, shape):
        if (key := (element_ty.name, *map(int, shape))) not in blocks:
            new_block(self, element_ty, shape)
            blocks[key] = vars(self)
        self.__dict__ = blocks[key]

    def tensor(self, handle, type):
        if type.name not in tensors:
            new_tensor(self, None, type)
            tensors[type.name] = vars(self)
        self.__dict__ = tensors[type.name] | {"handle": handle}

    def dtype(type):
        if type.name not in dtypes:
            dtypes[type.name] = find_dtype(type)
        return dtypes[type.name]

    def broadcast(self, a, b):
        if (key := (a.type.name, b.type.name)) not in broadcasts:
            broadcasts[key] = [(x.type, x.handle.data.shape) for x in find_broadcast(self, a, b)]
        for_a, for_b = broadcasts[key]
        return spread(a, *for_a), spread(b, *for_b)

    def spread(x, type, shape):
        if type.name == x.type.name:
            return x
        data = np.empty(shape, x.handle.data.dtype if x.type.is_block() else dtype(x.handle.dtype))
        data[...] = x.handle.data
        return core.tensor(interpreter.TensorHandle(data, x.handle.dtype.scalar), type)

    def operands(self, a, b, *flags, **named):
        """Two types that once passed the checks, and needed no cast, always will."""
        if not type(a) is type(b) is core.tensor:
            return find_operands(self, a, b, *flags, **named)
        if (key := (a.dtype.name, b.dtype.name, flags, *named.items())) in uncast:
            return broadcast(self, a, b)
        x, y = find_operands(self, a, b, *flags, **named)
        if (x.dtype, y.dtype) == (a.dtype, b.dtype):
            uncast.add(key)
        return x, y

    TritonSemantic.binary_op_type_checking_impl = operands
    core.block_type.__init__, core.tensor.__init__ = block, tensor
    interpreter._get_np_dtype, TritonSemantic.broadcast_impl_value = dtype, broadcast
