"""How sharp each mechanism's weights are on one sequence: one head in detail, and all heads in outline."""

from typing import Any

import torch

from linlens.core import measures
from linlens.core.configs.sharpness import SharpnessConfig
from linlens.core.device import pick_device, provenance
from linlens.core.errors import InputError
from linlens.core.experiments import Progress, Steps
from linlens.core.experiments.sharpness import head as detail
from linlens.core.experiments.sharpness.head import listed, triangle
from linlens.core.experiments.sharpness.source import Source, open_source
from linlens.core.experiments.sharpness.survey import Survey, survey, surveyed_length
from linlens.core.lens import SOFTMAX, Lens, target_weight
from linlens.core.result import Result, Row
from linlens.core.sequences.background import Working
from linlens.core.sequences.heads import within
from linlens.core.sequences.sequence import Sequence
from linlens.core.softmax import softmax_weights

_MOST_WORK, _MOST_FEATURES = 2**37, 2**25  # in one head's weights


def steps(config: SharpnessConfig) -> Steps:
    device = pick_device(config.device)
    source = yield from open_source(config, device)
    sequence = source.sequence
    lenses = _lenses(config, sequence)
    view = yield from _view(config, source, lenses)
    raw_q, raw_k, v = sequence.select(view["layer"], range(view["head"], view["head"] + 1))
    q, k, query = raw_q * config.scale, raw_k * config.scale, view["query"]
    rows: list[Row] = []
    extra: dict[str, Any] = {"view": view, "tokens": source.labels, "maps": {}, "overview": {}, "sweep": {}}
    extra |= {"scales": list(detail.SCALES), "query_weights": {}}
    extra["query_scores"] = listed(k[0, 0, : query + 1] @ q[0, 0, query] * sequence.width**-0.5)
    for lens in lenses:
        name = lens.mechanism.name
        found = yield from survey(
            sequence, source.probe, lens, view["surveyed"], config.scale, config.hide_first
        )
        yield Progress(f"Opening head {view['layer']}.{view['head']}: {lens.mechanism.label}")
        w, columns = detail.examine(lens, (q, k, v), config.hide_first)
        rows += _rows(name, source.labels, columns, found, lens.mixer.backend_for(k))
        extra["maps"][name] = triangle(measures.pool_peaks(w, view["block"]))
        extra["query_weights"][name] = listed(w[query, : query + 1])
        extra["overview"][name] = {measure: listed(grid) for measure, grid in found.overview.items()}
        extra["sweep"][name] = detail.sweep(lens, raw_q, raw_k, config.hide_first)
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows))
    if view["kind"] == "text":
        made |= {"model": config.model, "training": "untrained swap"}
    yield Result("sharpness", config.to_dict(), made, rows, extra)


def _lenses(config: SharpnessConfig, sequence: Sequence) -> list[Lens]:
    N, D, Dv = sequence.length, sequence.width, sequence.layers[0][2].shape[3]
    if config.hide_first and N == 1:
        raise InputError("the sequence has one token, so hiding the first leaves nothing to show")
    lenses = [Lens.of(name, config.gamma, config.window, D, Dv) for name in config.mechanisms]
    for lens in lenses:
        if lens.cost(N, D) > _MOST_WORK or N * lens.mechanism.features(D) > _MOST_FEATURES:
            raise InputError(
                f"the weights of {lens.mechanism.name} for {N:,} tokens of width {D} are past the limit "
                "of time and memory; use fewer tokens, or leave that mechanism out"
            )
    return lenses


def _view(config: SharpnessConfig, source: Source, lenses: list[Lens]) -> Working[dict[str, Any]]:
    """What is shown, with every choice that the config left open now made."""
    sequence = source.sequence
    layers, heads, N = len(sequence.layers), sequence.heads, sequence.length
    query = within("query", N - 1 if config.query is None else config.query, N)
    layer, head = within("layer", config.layer or 0, layers), within("head", config.head or 0, heads)
    surveyed = surveyed_length(sequence, lenses)
    if source.about["kind"] == "text" and None in (config.layer, config.head):
        scores = yield from _recall_scores(source)
        candidates = [
            (i, j)
            for i in range(layers)
            for j in range(heads)
            if config.layer in (None, i) and config.head in (None, j)
        ]
        layer, head = max(candidates, key=lambda at: scores[at[0]][at[1]])
    return {
        **source.about,
        **{"layers": layers, "heads": heads, "width": sequence.width, "layer": layer, "head": head},
        "query": query,
        "target": sequence.targets and sequence.targets[1][-1],
        "window": lenses[0].mixer.window,
        "block": detail.pooling_block(N, len(lenses)),
        "surveyed": surveyed,
        "swept": min(N, detail.SWEEP_TOKENS),
    }


def _recall_scores(source: Source) -> Working[list[list[float]]]:
    """Each head's softmax weight on the answer to the last token; if there is none, its induction score."""
    sequence = source.sequence
    if sequence.targets is None:
        assert source.probe is not None
        return (yield from target_weight(source.probe, SOFTMAX)).tolist()
    scores = []
    for q, k, _ in sequence.layers:
        last = q[0, :, -1].unflatten(0, (k.shape[1], -1))[:, :, None]  # grouped under their shared keys
        scores.append(softmax_weights(last, k[0, :, None]).flatten(0, 2)[:, sequence.targets[1][0]].tolist())
    return scores


def _rows(
    name: str, labels: list[str], columns: dict[str, list[Any]], found: Survey, backend: str
) -> list[Row]:
    padding = [None] * (len(labels) - found.band.shape[1])
    for column, values in zip(("heads_p10", "heads_median", "heads_p90"), listed(found.band, 4), strict=True):
        columns = {**columns, column: values + padding}
    return [
        {
            "mechanism": name,
            "position": t,
            "token": label,
            **{c: columns[c][t] for c in columns},
            "backend": backend,
        }
        for t, label in enumerate(labels)
    ]
