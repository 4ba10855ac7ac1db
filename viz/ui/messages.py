"""A refusal in the page's words. It was written with the names of flags, which a visitor never sees."""

from ...core.runs import Advice, InputError, MechanismName, OptionName
from ..figures import theme
from ..figures.words import with_isolated_quotes
from .panel import Panel


def labelled(panel: Panel, error: InputError) -> str:
    message = ""
    for part in error.args:
        if isinstance(part, Advice):
            if part.option not in panel.controls:
                continue
            message, part = f"{message}, or {part.verb} ", OptionName(part.option)
        if isinstance(part, OptionName) and part in panel.options:
            label = "The file" if part in panel.uploads else panel.options[part].label
            part = f"“{label}”" if message else label
        message += theme.label(part) if isinstance(part, MechanismName) else str(part)
    return with_isolated_quotes(message)
