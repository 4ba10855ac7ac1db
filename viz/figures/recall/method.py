"""The small print under a probe's figure."""

from ....core.mechanisms.table import MECHANISMS
from ....core.runs.result import Result
from ..words import listing, named


def method(result: Result, *first: str, bands: str = "Bands are 95% intervals") -> str:
    config, rows = result.config, result.rows
    gates = {MECHANISMS[row["mechanism"]].gate for row in rows if row["mechanism"] in MECHANISMS}
    windows = [f"{window:,}" for window in sorted({row["window"] for row in rows if row["window"]})]
    reads = sorted({row["reads"] for row in rows})
    count = f"{reads[0]:,}" if len(reads) == 1 else f"{reads[0]:,} to {reads[-1]:,}"
    scale = "" if config["key_scale"] == 1 else f" of length {config['key_scale']:g}√d"
    parts = [*first, f"Random keys{scale}, 256 possible values. {bands} from {count} reads a point."]
    if windows:
        parts.append(f"The window keeps {listing(windows)} pairs, the bytes of {named(config['window_of'])}.")
    if gates - {None}:
        parts.append(f"Gates keep γ = {config['gamma']:g} at each pair.")
    if "token" in gates and config["probe"] not in ("filler", "needle"):
        parts.append("With no filler to skip, the token gate equals the constant one.")
    return " ".join(parts)


def best_case(result: Result) -> str:
    """For the takeaway, which a slide keeps where it drops the small print."""
    told = any(MECHANISMS[name].gate == "token" for name in result.config["mechanisms"] if name in MECHANISMS)
    return " The token gate is a best case: it is told what is filler, and skips it." if told else ""


def softmax_blur(result: Result) -> list[str]:
    if any(row["mechanism"] == "softmax" and row["accuracy"] < 0.9 for row in result.rows):
        return [
            "Softmax keeps every pair, but with short keys it blurs too: raise the key scale to sharpen it."
        ]
    return []
