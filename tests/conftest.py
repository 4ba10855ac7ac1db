import os
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from hypothesis import settings

from linlens.core.attention.features import FEATURE_MAPS
from linlens.core.mechanisms.table import MECHANISMS

# Without a GPU the kernels run in Triton's interpreter, which must be chosen before Triton is imported.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def quicker_interpreter():
    """It patches Triton's language anew at every call inside a kernel, which is half of its time."""
    if os.environ.get("TRITON_INTERPRET") != "1" or find_spec("triton") is None:
        return
    from triton.runtime import interpreter

    # It also works out whether each integer sum overflows, and outside its debug mode drops the answer.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)

    patched, patch, run = set(), interpreter._patch_lang, interpreter.GridExecutor.__call__

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    def run_afresh(*arguments, **keywords):
        patched.clear()
        return run(*arguments, **keywords)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, run_afresh


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture
def registry():
    """What the test registers is gone afterwards."""
    before = dict(MECHANISMS), dict(FEATURE_MAPS)
    yield
    for table, rows in zip((MECHANISMS, FEATURE_MAPS), before, strict=True):
        table.clear()
        table.update(rows)
