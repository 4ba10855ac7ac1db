"""The maths, and nothing else. Read `forms.py` first; `calls.py` has the public calls.

Each module loads when it is first used. So a rule can name them, and still be asked its sizes without torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import backend, calls, delta, gates, oracle, ragged, softmax, state, stepwise, torch_backend  # noqa: F401
else:

    def __getattr__(name: str) -> object:
        # pickle asks every module for any name, and expects this error.
        if not name.isidentifier() or not find_spec(f"{__name__}.{name}"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
