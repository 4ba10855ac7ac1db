"""Lets one process load the kernels that another compiled.

Before 3.8, Triton's key for a kernel counts a helper's constants only if the process has met that helper
before. So two processes that take their jobs in different orders share few of their kernels.
"""

from typing import Any

from triton.runtime.jit import DependenciesFinder

_merge = DependenciesFinder._update_hash


def ignore_order() -> None:
    def merge(finder: DependenciesFinder, helper: Any) -> None:
        _ = helper.cache_key  # which finds its constants
        _merge(finder, helper)

    DependenciesFinder._update_hash = merge
