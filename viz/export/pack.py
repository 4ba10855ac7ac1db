"""A result as URL-safe text. The browser holds it in this form, and an embed carries it."""

import base64
import json
import zlib
from typing import Any

from plotly.utils import PlotlyJSONEncoder

from ...core.runs import InputError, Result
from ...core.runs.units import size

MOST_BYTES = 32 * 2**20
_MOST_RATIO = 100  # real results shrink far less than this


def pack(result: Result) -> str:
    return base64.urlsafe_b64encode(zlib.compress(result.to_json().encode(), 5)).decode().rstrip("=")


def unpack(text: str) -> Result:
    inflater, most = zlib.decompressobj(), min(MOST_BYTES, 2**20 + _MOST_RATIO * len(text))
    try:
        data = inflater.decompress(base64.urlsafe_b64decode(text + "=="), most)
    except (ValueError, zlib.error):
        raise InputError("the figure's data is damaged; copy its embed code again") from None
    if inflater.unconsumed_tail:
        raise InputError(f"the figure's data unpacks to more than its limit of {size(most)}")
    if not inflater.eof:
        raise InputError("the figure's data is cut short; copy its embed code again")
    return Result.from_json(data, "the figure's data")


def script_json(value: Any) -> str:
    """JSON that may hold NumPy values, and that no text inside can break out of a `<script>` with."""
    return json.dumps(value, cls=PlotlyJSONEncoder, separators=(",", ":")).replace("<", "\\u003c")
