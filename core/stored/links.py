"""A link's parameters, from any release."""

from typing import Any


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    return stored
