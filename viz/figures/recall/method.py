"""The small print under a probe's figure."""

from ....core.runs.result import Result
from ..words import feature_gates, known_rows, listing, named


def method(result: Result, *first: str, bands: str = "Bands are 95% intervals") -> str:
    config, rows = result.config, result.rows
    chosen = known_rows(config["mechanisms"])
    windows = [f"{window:,}" for window in sorted({row["window"] for row in rows if row["window"]})]
    reads = sorted({row["reads"] for row in rows})
    count = f"{reads[0]:,}" if len(reads) == 1 else f"{reads[0]:,} to {reads[-1]:,}"
    scale = "" if config["key_scale"] == 1 else f" of length {config['key_scale']:g}√d"
    parts = [*first, f"Random keys{scale}, 256 possible values. {bands} from {count} reads a point."]
    if windows:
        parts.append(f"The window keeps {listing(windows)} pairs, the bytes of {named(config['window_of'])}.")
    if any(m.gate and not m.own_gate for m in chosen):
        parts.append(f"Gates keep γ = {config['gamma']:g} at each pair.")
        parts.append(feature_gates(config["mechanisms"]).strip())
    if any(m.selective for m in chosen) and config["probe"] not in ("filler", "needle"):
        parts.append("With no filler to skip, a token gate equals a constant one.")
    return " ".join(filter(None, parts))


def best_case(result: Result) -> str:
    """For the takeaway, which a slide keeps where it drops the small print."""
    told = [m for m in known_rows(result.config["mechanisms"]) if m.selective]
    what = "A token's gate and β are a best case: they are" if any(m.beta for m in told) else None
    return f" {what or 'The token gate is a best case: it is'} told what is filler." if told else ""


def softmax_blur(result: Result) -> list[str]:
    if any(row["mechanism"] == "softmax" and row["accuracy"] < 0.9 for row in result.rows):
        return [
            "Softmax keeps every pair, but with short keys it blurs too: raise the key scale to sharpen it."
        ]
    return []
