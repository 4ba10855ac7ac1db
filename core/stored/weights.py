"""A file of weights, from any release."""

from typing import Any


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    return stored
