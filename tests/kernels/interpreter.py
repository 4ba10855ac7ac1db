"""Triton's interpreter spends most of its time working out the same few types again. This keeps them."""

import os
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest


@pytest.fixture(scope="session", autouse=True)
def kept_types():
    """It goes by the private classes of one release, so any other runs as it is. No arithmetic changes."""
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
