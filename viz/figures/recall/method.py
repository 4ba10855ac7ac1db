"""The small print under a probe's figure."""

from ....core.runs import Result, Row
from ..claims import not_measured
from ..words import capital, feature_gates, known_rows, listing, named


def method(result: Result, *first: str, bands: str = "Bands are 95% intervals") -> str:
    config, rows = result.config, result.rows
    chosen = known_rows(config["mechanisms"])
    windows = [f"{window:,}" for window in sorted({row["window"] for row in rows if row["window"]})]
    reads = sorted({row["reads"] for row in rows})
    count = f"{reads[0]:,}" if len(reads) == 1 else f"{reads[0]:,} to {reads[-1]:,}"
    scale = "" if config["key_scale"] == 1 else f", each of length {config['key_scale']:g}√d"
    width = f" of dimension {rows[0]['dim']}" * (len({row["dim"] for row in rows}) == 1)
    parts = [*first, f"Random keys{width}{scale}, 256 possible values. {bands} from {count} reads a point."]
    if missing := sorted(set(config["dims"]) - {row["dim"] for row in rows}):
        parts.append(not_measured(f"d = {listing(list(map(str, missing)))}"))
    if windows:
        kept = f"{listing(windows)} pair{'s' * (windows != ['1'])}"
        parts.append(f"The window keeps {kept}, the bytes of {named(config['window_of'])}.")
    if any(m.gate and not m.own_gate for m in chosen):
        parts.append(f"Gates keep γ = {config['gamma']:g} at each pair.")
        parts.append(feature_gates(config["mechanisms"]).strip())
    if any(m.told for m in chosen) and config["probe"] not in ("filler", "needle"):
        parts.append("With no filler to skip, a gate or β for each token equals a constant one.")
    elif any(m.told for m in chosen):
        parts.append("A gate or β for each token is a best case here: it is told what is filler.")
    return " ".join(filter(None, parts))


def best_case(rows: list[Row]) -> str:
    """For the takeaway, of the best mechanism that is told the answer, unless it is the worst of all."""
    ranked = sorted(rows, key=lambda row: -row["accuracy"])
    ahead = [row["mechanism"] for row in ranked if row["accuracy"] > ranked[-1]["accuracy"]]
    told = [m for m in known_rows(ahead or [row["mechanism"] for row in rows]) if m.told]
    return f" {capital(named(told[0].name))} is a best case: it is told what is filler." if told else ""


def softmax_blur(result: Result) -> str:
    said = "Softmax keeps every pair, but with short keys it blurs too: raise the key scale to sharpen it."
    return said * any(row["mechanism"] == "softmax" and row["accuracy"] < 0.9 for row in result.rows)
