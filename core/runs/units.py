"""Quantities as a reader wants them."""

import math


def significant(x: float, digits: int) -> float:
    return float(f"{x:.{digits}g}")


def rounded(x: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"


def multiple(ratio: float) -> str:
    """Of a limit that was passed, so never "1.0"."""
    return f"{math.ceil(10 * ratio) / 10:,.1f}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{rounded(nbytes)} {unit}"
        nbytes /= 1024
    return f"{rounded(nbytes)} TiB"


def duration(ms: float) -> str:
    if ms < 1:
        return f"{rounded(ms * 1e3)} µs"
    return f"{rounded(ms)} ms" if ms < 1e3 else f"{rounded(ms / 1e3)} s"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
