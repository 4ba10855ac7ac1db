"""The error that is shown to users as it stands."""


class InputError(ValueError):
    """Input that linlens refuses. The message is one line that names the cause and, if it can, the fix."""
