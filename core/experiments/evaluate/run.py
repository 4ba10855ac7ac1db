"""Score each twin: its loss on held-out text and its recall; and a hybrid's with each layer cut."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ...runs import InputError, Progress, Result, Row, Steps, Working, relay
from ...runs.device import pick_device
from ...runs.sampling import spread
from ...sequences.twins import BUDGET, corpus, scoring
from ...sequences.twins.lineup import lineup
from ...sequences.twins.store import Twin
from .config import EvaluateConfig
from .cuts import cuts
from .tasks import Task, tasks

Scores = dict[tuple[str, int], tuple[float, int]]  # (task, length): (score, how many it is the mean of)
_CUT_ON = "list", 64  # four times as many facts as a window holds


def steps(config: EvaluateConfig) -> Steps:
    device = pick_device(config.device)
    twins, notice = lineup(config.mechanisms, config.own or (), device)
    every = [twin for seeds in twins.values() for twin in seeds]
    tokenizer, held_out = every[0].tokenizer, None
    if config.texts:
        texts = yield from _texts(config, every)
        held_out = yield from corpus.tokenized(texts.held_out, tokenizer)
        if len(held_out) == 0:
            raise InputError(f"{config.texts} has too little text to hold any out")
        notice = f"{notice} {texts.notice}".strip()
    tests = list(tasks(tokenizer, config.trials, config.seed))
    cut_on = [test for test in tests if test[:2] == _CUT_ON]

    rows: list[Row] = []
    extra: Row = {"by_seed": [], "cuts": [], "twins": []}
    for done, (name, seeds) in enumerate(twins.items()):
        report, line, whole = Progress(f"Scoring {name}", done / len(twins)), {"mechanism": name}, []
        by_cut: dict[tuple[tuple[str, object], ...], list[Scores]] = defaultdict(list)
        for twin in seeds:
            whole.append((yield from relay(_scores(twin, tests, held_out), report)))
            seeded = line | {"seed": twin.recipe["seed"]}
            extra["by_seed"] += [seeded | row for row in _rows(whole[-1])]
            for said, cut in cuts(twin):
                by_cut[*said.items()].append((yield from relay(_scores(cut, cut_on, held_out), report)))
        rows += [line | row for row in _over_seeds(whole)]
        extra["cuts"] += [line | dict(x) | row for x, found in by_cut.items() for row in _over_seeds(found)]
        shape = seeds[0].net.shape
        sizes = {"heads": shape.heads, "dim": shape.dim // shape.heads, "parameters": seeds[0].parameters}
        extra["twins"].append(line | sizes | {"fixed": not any(x.pair_bytes(1, 1) for x in shape.rules)})
    extra |= {"reading": notice} if notice else {}
    budget = ", ".join(f"{key} {every[0].recipe[key]}" for key in BUDGET)
    yield Result(
        "evaluate", config.to_dict(), scoring.about(every, config.seed) | {"budget": budget}, rows, extra
    )


def _rows(scores: Scores) -> list[Row]:
    return [{"task": task, "length": n, "score": round(x, 4)} for (task, n), (x, _) in scores.items()]


def _over_seeds(found: list[Scores]) -> list[Row]:
    rows = []
    for (task, length), (_, count) in found[0].items():
        over = spread("score", [scores[task, length][0] for scores in found])
        how = {"statistic": "mean", "seeds": len(found), "count": count}
        rows.append({"task": task, "length": length, **over, **how})
    return rows


def _texts(config: EvaluateConfig, twins: list[Twin]) -> Working[corpus.Texts]:
    """Split as they were for the twins, so that none is scored on what it was trained on."""
    found, folder = [], Path(config.texts or "")
    own = [twin for twin in twins if not twin.shipped] or twins
    for by_tails in {twin.by_tails for twin in own}:
        found.append((yield from corpus.read_folder(folder, config.charset, None, by_tails)))
    if len({"".join(each.held_out) for each in found}) > 1:
        raise InputError(f"your twins held out different parts of {config.texts}; evaluate them apart")
    return found[0]


def _scores(twin: Twin, tests: list[Task], held_out: np.ndarray | None) -> Working[Scores]:
    found: Scores = {}
    if held_out is not None:
        losses, repeated = yield from scoring.held_out_losses(twin, held_out)
        for task, part in {"all": losses, "repeated": losses[repeated], "others": losses[~repeated]}.items():
            if len(part):
                found[task, twin.recipe["length"]] = part.mean().item(), len(part)
    for test in tests:
        yield Progress(test.name)
        found[test.name, test.length] = test.score(twin), len(test.ids)
    return found
