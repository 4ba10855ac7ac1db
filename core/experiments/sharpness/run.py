"""How sharp each mechanism's weights are on one sequence: one head in detail, and all heads in outline."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import torch

from ...attention import softmax
from ...mechanisms.rule import Gates, Rule
from ...mechanisms.table import NATIVE, equal_window
from ...runs import InputError, MechanismName, Progress, Result, Row, Steps, Working
from ...runs.device import pick_device, provenance
from ...sequences.heads import within
from ...sequences.sequence import Layer, Sequence
from .. import options
from ..options import beta_used
from . import head as detail
from . import measures
from .config import SharpnessConfig
from .head import listed, triangle
from .heads import target_weight
from .learned import learned
from .source import Source, open_source
from .survey import BAND, survey, surveyed_length

_MOST_WORK, _MOST_FEATURES = 2**37, 2**25  # in one head's weights
Rules = dict[str, Rule | None]  # by name; None is each layer's own


def steps(config: SharpnessConfig) -> Steps:
    device = pick_device(config.device)
    source = yield from open_source(config, device)
    sequence = source.sequence
    if config.mechanisms == SharpnessConfig.mechanisms and source.native:
        config = replace(config, mechanisms=(NATIVE,))
    rules = _rules(config, source)
    view = yield from _view(config, source, rules)
    unscaled = sequence.layers[view["layer"]].select(range(view["head"], view["head"] + 1))
    head, query = unscaled.scaled(config.scale), view["query"]
    rows: list[Row] = []
    extra: dict[str, Any] = {"view": view, "tokens": source.labels, "maps": {}, "overview": {}, "sweep": {}}
    extra |= {"scales": list(detail.SCALES), "query_weights": {}}
    extra["query_scores"] = listed(head.k[0, 0, : query + 1] @ head.q[0, 0, query] * head.dim**-0.5)
    table_digits, digits = detail.digits_for(sequence.length, len(rules))
    for name, chosen in rules.items():
        rule = head.rule(chosen)
        found = yield from survey(source, chosen, view["surveyed"], config.scale, config.hide_first)
        yield Progress(f"Opening head {view['layer']}.{view['head']}: {rule.label}")
        w, columns, inexact = detail.examine(rule, head, config.hide_first, table_digits)
        if inexact:
            view["inexact"].append(name)
        columns |= zip(BAND, listed(found.band, min(4, digits)), strict=True)
        rows += _rows(name, {"token": source.labels, **columns}, rule.backend_for(head.k))
        extra["maps"][name] = triangle(measures.pool_peaks(w, view["block"]), digits)
        extra["query_weights"][name] = listed(w[query, : query + 1], digits)
        extra["overview"][name] = {measure: listed(grid) for measure, grid in found.overview.items()}
        extra["sweep"][name] = detail.sweep(rule, unscaled, config.hide_first)
    if None in rules.values():
        extra["learned"] = learned(sequence, head)
    trainings = {"trained" if chosen is None else "untrained swap" for chosen in rules.values()}
    training = " + ".join(sorted(trainings)) if source.tokens else "untrained"
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows), training)
    ran = source.tokens.stored(config.to_dict()) if source.tokens else config.to_dict()
    yield Result("sharpness", ran, made, rows, extra).noted(**source.made, **_betas(config, head, rules))


def _betas(config: SharpnessConfig, head: Layer, rules: Rules) -> dict[str, Any]:
    """Where the open head's β came from. Beside a learned one, `swapped_beta` is that of other mechanisms."""
    swapped = {name for name, chosen in rules.items() if chosen is not None}
    if head.gates.beta is None or head.mechanism is None:
        return beta_used(swapped, config.beta if head.gates.beta is None else "file")
    if None not in rules.values() and not beta_used(swapped, config.beta):
        return {}
    others = beta_used(swapped - {head.mechanism.name}, config.beta)
    return {"beta": "learned", "swapped_beta": others.get("beta")}


def _rules(config: SharpnessConfig, source: Source) -> Rules:
    sequence = source.sequence
    N, window = sequence.length, _window(config, sequence)
    if config.hide_first and N == 1:
        raise InputError("the sequence has one token, so hiding the first leaves nothing to show")
    rules: Rules = dict.fromkeys(config.mechanisms) | options.rules(config, window)
    if None in rules.values() and not source.tokens:
        raise InputError(f"{NATIVE} is what a model was trained with, so it needs a text and a model")
    for m, D in ((x.rule(chosen), x.dim) for chosen in rules.values() for x in sequence.layers):
        if m.weights_work(N, D) > _MOST_WORK or N * m.features(D) > _MOST_FEATURES:
            cause = f" for {N:,} tokens at d = {D} are past the limit of time and memory"
            fix = "; use fewer tokens, or leave that mechanism out"
            raise InputError("the weights of ", MechanismName(m.name), cause, fix)
    return rules


def _window(config: SharpnessConfig, sequence: Sequence) -> int:
    widest = max(sequence.layers, key=lambda layer: layer.dim)
    return config.window or equal_window(widest.dim, widest.v.shape[3])


def _view(config: SharpnessConfig, source: Source, rules: Rules) -> Working[dict[str, Any]]:
    """What is shown, with every choice that the config left open now made."""
    sequence = source.sequence
    layers, N = len(sequence.layers), sequence.length
    query = within("query", N - 1 if config.query is None else config.query, N)
    heads = max(each.heads for each in sequence.layers)
    layer, head = within("layer", config.layer or 0, layers), within("head", config.head or 0, heads)
    surveyed = surveyed_length(sequence, rules.values())
    if source.tokens and None in (config.layer, config.head):
        scores = yield from _recall_scores(source, surveyed)
        every = ((i, j) for i, each in enumerate(sequence.layers) for j in range(each.heads))
        candidates = [(i, j) for i, j in every if config.layer in (None, i) and config.head in (None, j)]
        layer, head = max(candidates, key=lambda at: scores[at[0]][at[1]], default=(layer, head))
    opened = sequence.layers[layer]
    within("head", head, opened.heads)
    from_file = Gates() if opened.mechanism else opened.gates
    return {
        **source.about,
        **{"layers": layers, "heads": heads, "layer": layer, "head": head},
        "all_heads": sum(each.heads for each in sequence.layers),
        "width": opened.dim,
        "query": query,
        "given": [name for name in ("log_gate", "beta") if getattr(from_file, name) is not None],
        "inexact": [],  # mechanisms whose weights do not give their output
        "target": sequence.targets and sequence.targets[1][-1],
        "window": _window(config, sequence),
        "block": detail.pooling_block(N, len(rules)),
        "surveyed": surveyed,
        "swept": min(N, detail.SWEEP_TOKENS),
    }


def _recall_scores(source: Source, affordable: int) -> Working[list[list[float]]]:
    """Each head's own weight on the answer to the last token; failing that, its induction score."""
    sequence = source.sequence
    if sequence.targets is None or any(not x.plain or x.taps > 1 for x in sequence.layers):
        assert source.probe is not None
        asked = sequence if sequence.targets and sequence.length <= affordable + 1 else source.probe
        return (yield from target_weight(asked, None)).tolist()
    scores = []
    for layer in sequence.layers:  # all softmax, which can work out one query's weights alone
        keys = layer.k[0, :, None]
        last = layer.q[0, :, -1].unflatten(0, (len(keys), -1))[:, :, None]  # grouped under their shared keys
        scores.append(softmax.scores(last, keys).softmax(-1)[..., sequence.targets[1][0]].flatten().tolist())
    return scores


def _rows(name: str, columns: dict[str, list[Any]], backend: str) -> list[Row]:
    """The band's columns end where the survey did."""
    return [
        {"mechanism": name, "position": t, **dict(zip(columns, values, strict=True)), "backend": backend}
        for t, values in enumerate(zip_longest(*columns.values()))
    ]
