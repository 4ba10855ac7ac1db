"""The one way in for what users stored. Everything behind `upgrade` knows today's formats alone."""

from typing import Any

from . import links, results, weights


def upgrade(kind: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A "result", a "link" or a file of "weights" from any release, as this one would write it."""
    return {"result": results, "link": links, "weights": weights}[kind].upgraded(stored)
