"""A link's parameters, from any release."""

import re
from typing import Any

_ADDRESS = ("panel", "figure", "recording", "beside", "only")  # the rest are options
_APPENDED = re.compile(r"utm_|__|fbclid$|gclid$")  # by mail and social sites, and by Gradio
_SHAPE = ("layers", "heads", "kv_heads", "dim")
# Panels that are now part of another: that one, the recording that they opened with, and what they preset.
_MERGED: dict[str, tuple[str, str, dict[str, str]]] = {
    **{name: ("fits", f"recall_{name}", {"probe": name}) for name in ("pairs", "capacity", "bytes")},
    **{x: ("forgets", f"recall_{x}", {"probe": x}) for x in ("age", "overwrite", "update", "filler")},
    "needle": ("forgets", "recall_needle_gpu", {"probe": "needle"}),
    "asked": ("facts", "facts_twins", {"model": "twins"}),
    "decide": ("size", "decide", {"preset": "", "pairs": "256", "budget": "8"}),
    "saving": ("scores", "evaluate", {}),
    "start-name": ("compare", "compare", {"only": "softmax,elu,gated_deltanet,hybrid"}),
    "start-capacity": ("fits", "recall_pairs", {"probe": "pairs", "mechanisms": "softmax,elu,identity"}),
    "start-sharpness": ("weights", "sharpness_fact", {}),
    "start-regrouping": ("agreement", "agreement", {"figure": "regrouping"}),
}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Today a recording always has `only`: its mechanisms, `all`, or nothing for those that it opens with."""
    link = {name: value for name, value in stored.items() if not _APPENDED.match(name)}
    if "recording" in link:
        link.setdefault("only", "all")
    runs = "recording" not in link and link.keys() - _ADDRESS
    if link.get("panel") == "weights" and runs:
        link.setdefault("source", "needle")
    if link.get("panel") == "size" and link.get("preset"):  # beside a model, no figure showed a shape
        link = {name: value for name, value in link.items() if name not in _SHAPE}
    if link.get("panel") == "start-repairs" and link.get("figure") in ("won", "won-others"):  # gap has both
        link |= {"panel": "scores", "figure": "gap", "recording": "evaluate"}
        link["only"] = "softmax,elu,elu_selective,gated_deltanet,hybrid"
    if link.get("panel") not in _MERGED:
        return link
    panel, recording, preset = _MERGED[link["panel"]]
    beside = link.pop("beside", recording)
    if preset and runs:
        return preset | link | {"panel": panel}
    shown = {name: value for name, value in preset.items() if name in _ADDRESS}
    return {"recording": beside, "only": ""} | shown | link | {"panel": panel}
