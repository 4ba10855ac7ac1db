"""Facts as random vectors, written into each mechanism and read back; why a read fails; how a state fills."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, one_hot
from torch.nn.functional import normalize as unit

from ...mechanisms.rule import Memory, Rule
from ...mechanisms.table import equal_window, with_state
from ...runs import Progress, Result, Row, Steps, Working
from ...runs.device import provenance
from ...runs.sampling import seed_of
from ...runs.units import significant
from .. import options
from .config import FactsConfig
from .factfile import Fact, Facts

_FRAMES, _PICTURE, _PICTURES = 32, 32, 4  # moments in the sequence; cells a side; mechanisms pictured
_SAMPLED = 256  # facts read at each moment before the last
_LEAKS = 8


@dataclass(frozen=True)
class Encoded:
    facts: list[Fact]
    values: list[str]  # the distinct ones
    keys: Tensor  # [N, d]
    codebook: Tensor  # [values, d]
    entries: Tensor  # [N], each fact's row of the codebook

    def current(self, written: int) -> list[int]:
        """Of the first facts, those that no later one among them replaces."""
        return sorted({fact.key: i for i, fact in enumerate(self.facts[:written])}.values())

    def scores(self, rule: Rule, memory: Memory, asked: list[int]) -> Tensor:
        """[asked, values]: the inner product of each read with each value."""
        parts = self.keys[None, None, asked].split(512, dim=2)
        return torch.cat([rule.read(part, memory)[0, 0] for part in parts]) @ self.codebook.T


def steps(config: FactsConfig, parsed: Facts, device: torch.device) -> Steps:
    yield Progress("Turning words into vectors", 0)
    data = encode(parsed.facts, config, device)
    rules = options.rules(config, equal_window(config.dim, config.dim, config.window_of))
    rows: list[Row] = []
    frames: dict[str, list[Row]] = {}
    for done, (name, rule) in enumerate(rules.items()):
        report = Progress(f"Writing: {rule.label}", done / len(rules))
        memory, frames[name] = yield from _fill(rule, data, report)
        rows += _reads(rule, memory, data)
    row = _chosen(rows, config)
    leaks = _leaks(rules[row["mechanism"]], data, row)
    _keep_pictures(frames, row["mechanism"])
    extra = {"notes": parsed.notes, "values": len(data.values), "read": row | leaks, "frames": frames}
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows))
    made |= options.beta_used(config.mechanisms, config.beta)
    yield Result("facts", config.to_dict(), made, rows, extra)


def encode(facts: list[Fact], config: FactsConfig, device: torch.device) -> Encoded:
    """A hash of the text seeds its vector, so the same words give the same one, whatever they mean."""

    def direction(kind: str, text: str) -> Tensor:
        source = torch.Generator().manual_seed(seed_of(config.seed, kind, text))
        return torch.randn(config.dim, generator=source)

    def key(text: str) -> Tensor:
        words = re.findall(r"\w+|\S", text) if config.encoding == "words" else [text]
        return torch.stack([direction("key", word) for word in words]).sum(0)

    values = {value: i for i, value in enumerate(dict.fromkeys(fact.value for fact in facts))}
    keys = unit(torch.stack([key(fact.key) for fact in facts])) * math.sqrt(config.dim)
    codebook = unit(torch.stack([direction("value", value) for value in values]))
    entries = torch.tensor([values[fact.value] for fact in facts])
    return Encoded(facts, list(values), keys.to(device), codebook.to(device), entries.to(device))


def _write(rule: Rule, k: Tensor, v: Tensor, memory: Memory | None = None) -> Memory:
    # Every fact is wanted, so a token gate has nothing to skip, and acts as the constant gate does.
    return rule.write(k[None, None], v[None, None], rule.gates(k[None, None]), memory)


def _fill(rule: Rule, data: Encoded, report: Progress) -> Working[tuple[Memory, list[Row]]]:
    """Write the facts a stretch at a time, and look at the memory after each."""
    count, memory, frames = len(data.facts), None, []
    for start, end in pairwise(sorted({math.ceil(count * i / _FRAMES) for i in range(_FRAMES + 1)})):
        memory = _write(rule, data.keys[start:end], data.codebook[data.entries[start:end]], memory)
        asked = data.current(end)
        asked = asked if end == count else asked[:: math.ceil(len(asked) / _SAMPLED)]
        right = data.scores(rule, memory, asked).argmax(-1) == data.entries[asked]
        frame: Row = {"written": end, "recalled": round(right.float().mean().item(), 4)}
        matrix: Row = {"rank": None, "S": None}
        if hasattr(memory, "S"):  # a KV cache has no picture
            matrix = {"rank": round(effective_rank(S := memory.S[0, 0].cpu()), 2), "S": _pooled(S)}
        frames.append(frame | matrix)
        yield report
    assert memory is not None
    return memory, frames


def effective_rank(S: Tensor) -> float:
    """exp of the entropy of the singular values, scaled to sum to 1: r for r equal ones."""
    sizes = torch.linalg.eigvalsh(S.double().T @ S.double()).clamp(min=0).sqrt()
    return torch.special.entr(sizes / sizes.sum()).sum().exp().item() if sizes.any() else 0.0


def _pooled(S: Tensor) -> Tensor:
    """S in at most 32 × 32 cells, each the entry of its block that is largest in size."""
    shape = [min(side, _PICTURE) for side in S.shape]
    return S.flatten()[adaptive_max_pool2d(S.abs()[None], shape, return_indices=True)[1][0]]


def _keep_pictures(frames: dict[str, list[Row]], first: str) -> None:
    """Turn a few mechanisms' pictures into whole percentages of their largest entry, and drop the rest."""
    states = sorted((name for name in frames if frames[name][0]["S"] is not None), key=lambda n: n != first)
    for place, name in enumerate(states):
        largest = max(frame["S"].abs().max().item() for frame in frames[name]) or 1.0
        for frame in frames[name]:
            frame["S"] = (frame["S"] / largest * 100).round().int().tolist() if place < _PICTURES else None


def _reads(rule: Rule, memory: Memory, data: Encoded) -> list[Row]:
    asked, dim = data.current(len(data.facts)), data.keys.shape[1]
    answers = data.scores(rule, memory, asked).argmax(-1).tolist()
    first = {fact.key: fact.line for fact in reversed(data.facts)}
    kept, backend = rule.state_bytes(dim, dim, len(data.facts)), rule.backend_for(data.keys[None, None])
    return [
        {
            "mechanism": rule.name,
            "fact": i + 1,
            **(fact := data.facts[i])._asdict(),
            "answer": data.values[answer],
            "correct": data.values[answer] == fact.value,
            "replaces_line": first[fact.key] if first[fact.key] != fact.line else None,
            **{"dim": dim, "state_bytes": kept, "backend": backend},
        }
        for i, answer in zip(asked, answers, strict=True)
    ]


def _chosen(rows: list[Row], config: FactsConfig) -> Row:
    """The read to explain: the one asked for where it exists, or else a failed one of the best state."""
    own = [row for row in rows if row["mechanism"] == config.read_from] or rows
    own = [row for row in own if row["fact"] == config.read] or own
    failed = [row for row in own if not row["correct"]]
    failed = [row for row in failed if row["mechanism"] in with_state()] or failed
    failures = Counter(row["mechanism"] for row in failed)
    return min(failed, key=lambda row: failures[row["mechanism"]], default=own[0])


def _leaks(rule: Rule, data: Encoded, row: Row) -> dict[str, Any]:
    """Split the contest between the right value and its strongest rival into each stored fact's part.

    Most reads are linear in the values, and then each one's part is that value times its gradient.
    """
    own, rule, right = row["fact"] - 1, rule.using(backend="torch"), int(data.entries[row["fact"] - 1])
    with torch.enable_grad():
        v = data.codebook[data.entries].requires_grad_()
        scores = data.scores(rule, _write(rule, data.keys, v), [own])[0]

    def slopes(along: Tensor) -> Tensor:
        return torch.autograd.grad(scores, v, along, retain_graph=True)[0]

    rival = data.values.index(row["answer"])
    if row["correct"]:
        rival = int(scores.index_fill(0, data.entries[own : own + 1], -torch.inf).argmax())
    mine, theirs = one_hot(data.entries.new_tensor([right, rival]), len(scores)).to(scores)
    weights, pushes = slopes(mine) @ data.codebook[right], (slopes(theirs - mine) * v).sum(1).tolist()
    short = partial(significant, digits=5)
    others = sorted((i for i in range(len(pushes)) if i != own), key=lambda i: -pushes[i])

    def part(i: int) -> Row:
        return data.facts[i]._asdict() | {"weight": short(weights[i].item()), "push": short(pushes[i])}

    return {
        "rival": data.values[rival],
        "score": short(scores[right].item()),
        "rival_score": short(scores[rival].item()),
        "own": part(own),
        "leaks": [part(i) for i in others[:_LEAKS]],
        "rest": {"facts": len(others[_LEAKS:]), "push": short(sum(pushes[i] for i in others[_LEAKS:]))},
    }
