"""A file of `train`'s weights, from any release."""

from typing import Any

_LAYER = "blocks.0.attention."
_GATE_START = 5.0  # which the first format added to a gate's bias


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` has the file's `tensors`, and the `fresh` ones of the net that is to take them.

    The first format had no norms. One projection, convolution and bias made q, k, v, any gate for each
    feature, a gate and β, in that order, whether the mechanism took those or not.
    """
    old, fresh = stored["tensors"], stored["fresh"]
    if "convolve" not in old:
        return stored
    project, taps, bias, qkv = old["project"].T, old["convolve"], old["bias"][0], 3 * len(old["output"])
    new = {"qkv.weight": project[:qkv], "taps": taps[:, :qkv], "bias": bias[:qkv]}
    new["out.weight"] = old["output"].T
    gate = slice(qkv, -2) if len(bias) > qkv + 2 else slice(-2, -1)
    for name, at, start in (("gate", gate, _GATE_START), ("beta", slice(-1, None), 0)):
        parts = {"project.weight": project[at], "taps": taps[:, at], "bias": bias[at] + start}
        new |= {f"{name}.{part}": x for part, x in parts.items()}
    new = {"embed.weight": old["embed"], **{_LAYER + name: x for name, x in new.items()}}
    norms = {name: x for name, x in fresh.items() if "norm" in name}
    moved = {name: new[name].reshape(fresh[name].shape) for name in fresh.keys() - norms}
    return stored | {"tensors": norms | moved}
