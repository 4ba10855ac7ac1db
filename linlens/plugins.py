"""Running the user's own Python file before a command. Only the command line gets here, never a visitor."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from linlens.core.runs import InputError

loaded: list[str] = []


def load(path: str) -> None:
    if not Path(path).is_file():
        raise InputError(f"cannot read the plugin {path}: there is no such file")
    loaded.append(path)
    module = ModuleType(f"linlens_plugin_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    try:
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == path]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}, line {lines[-1]}: {cause}" if lines else f"{path}: {cause}") from None
