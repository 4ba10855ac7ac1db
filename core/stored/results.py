"""A result file's JSON, from any release. What an earlier one left unsaid is filled in."""

import re
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

_DELTA_RULES = ("delta", "gated_delta", "deltanet", "gated_deltanet", "kda")
_UNSTATED_BETA = {"throughput": 0.5, "agreement": 0.5, "train": "learned", "sweep": "learned"}


def upgraded(stored: Json) -> Json:
    """Of a file whose rows each name a mechanism."""
    name, made = stored["experiment"], stored["provenance"]
    if "beta" not in made and any(row["mechanism"] in _DELTA_RULES for row in stored["rows"]):
        stored = stored | {"provenance": made | {"beta": _UNSTATED_BETA.get(name, 1)}}
    if name in _MISSING:
        with suppress(LookupError, TypeError, ValueError):  # damage, which the checks behind this will name
            return stored | _MISSING[name](stored)
    return stored


def _sharpness(stored: Json) -> Json:
    view = stored["view"]
    unsaid = {"given": [], "inexact": [], "all_heads": int(view["layers"]) * int(view["heads"])}
    return {"view": unsaid | view}


def _throughput(stored: Json) -> Json:
    return {"rows": [row | {"kv_heads": row.get("kv_heads", row["heads"])} for row in stored["rows"]]}


def _compare(stored: Json) -> Json:
    """Without `asked`, it scored the chosen token alone, and never without the text before it."""
    if "asked" in stored:
        return {"asked": {"whole": True} | stored["asked"]}
    label = stored["tokens"][stored["view"]["chosen"]]
    asked = {"text": label, "seen": stored["view"]["distance"] is not None, "length": 1, "whole": False}
    known = {"unaided": None, "knows_script": not re.search(r"\[\d/\d\]$", label)}  # not part of a letter
    twins = [twin | known | {"first_token": twin["probability"]} for twin in stored["twins"]]
    return {"asked": asked, "twins": twins}


def _sweep(stored: Json) -> Json:
    tables = {name: stored.get(name, []) for name in ("curves", "lengths")}
    return tables | {"config": {"layers": 1} | stored["config"]}


def _decide(stored: Json) -> Json:
    """Without `designs`, it drew a model's three or else one shape's mechanisms, within a given budget."""
    if "designs" in stored:
        return {}
    c = {"bandwidth": 3350} | stored["config"]
    sizes = {row["mechanism"]: row for row in stored["rows"] if row["quantity"] == "bytes"}
    machine = {"name": "GPU", "gpus": 1, "memory": 1, "bandwidth": c["bandwidth"], "budget": c["budget"]}
    if "model" in stored:
        designs = {x: sizes[x]["detail"].partition(", at ")[0] for x in ("model", "all_softmax", "hybrid")}
        model = stored["model"] | {"weight_bits": c["weight_bits"]}
    else:
        heads = "heads={heads} dim={dim} kv_heads={kv_heads}".format(**c)
        each_head = 4 * c["batch"] * c["layers"] * c["kv_heads"]  # bytes for a number in every state
        state = "linear heads={} dim=1 value_dim={} conv=0".format
        layers = {name: state(c["kv_heads"], row["value"] // each_head) for name, row in sizes.items()}
        layers |= {"softmax": f"full {heads}", "window": f"window {heads} window={stored['window']}"}
        designs = {name: f"{c['layers']} {each}" for name, each in layers.items()}
        model = {"name": "Your model", "stack": designs["softmax"]}
    return {"model": model, "machine": machine, "designs": designs}


_MISSING = {
    "decide": _decide,
    "sharpness": _sharpness,
    "throughput": _throughput,
    "compare": _compare,
    "train": lambda stored: {"lengths": stored.get("lengths", [])},
    "sweep": _sweep,
    "agreement": lambda stored: {"checks": stored.get("checks", [])},
    "evaluate": lambda stored: {name: stored.get(name, []) for name in ("by_seed", "cuts", "twins")},
}
