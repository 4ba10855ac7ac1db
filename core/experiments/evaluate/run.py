"""Score each twin: its loss on held-out text, how much it can copy, and from how far it recalls a name."""

from pathlib import Path

import numpy as np

from ...runs import InputError, Progress, Result, Row, Steps, Working, relay
from ...runs.device import pick_device
from ...sequences.twins import TWINS, corpus, scoring
from ...sequences.twins.lineup import lineup
from ...sequences.twins.store import Twin
from .config import EvaluateConfig
from .tasks import Task, tasks

Scores = dict[tuple[str, int], tuple[float, int]]  # (task, length): (score, how many it is the mean of)


def steps(config: EvaluateConfig) -> Steps:
    device = pick_device(config.device)
    twins, notice = lineup(config.mechanisms, config.own or (), device)
    first, held_out = next(iter(twins.values())), None
    if config.texts:
        texts = yield from _texts(config, [twin for name, twin in twins.items() if name not in TWINS])
        held_out = yield from corpus.tokenized(texts.held_out, first.tokenizer)
        if len(held_out) == 0:
            raise InputError(f"{config.texts} has too little text to hold any out")
        notice = f"{notice} {texts.notice}".strip()
    tests = list(tasks(first.tokenizer, config.trials, config.seed))

    rows: list[Row] = []
    by_seed: list[Row] = []  # twins of one seed saw the same batches, so a share is worked out within a seed
    groups = _by_recipe(twins)
    for done, (name, seeds) in enumerate(groups.items()):
        report, found = Progress(f"Scoring {name}", done / len(groups)), []
        for twin in seeds:
            found.append((yield from relay(_scores(twin, tests, held_out), report)))
            by_seed += [
                {"mechanism": name, "seed": twin.recipe["seed"], "task": task, "score": round(score, 4)}
                for (task, _), (score, _) in found[-1].items()
                if task in ("repeated", "others")
            ]
        for (task, length), (score, count) in found[0].items():
            every = [round(each[task, length][0], 4) for each in found]
            scores = {"score": round(score, 4), "low": min(every), "high": max(every), "seeds": len(seeds)}
            rows.append({"mechanism": name, "task": task, "length": length, **scores, "count": count})

    made = scoring.about(twins.values(), config.seed)
    extra = {"by_seed": by_seed} | ({"reading": notice} if notice else {})
    yield Result("evaluate", config.to_dict(), made, rows, extra)


def _texts(config: EvaluateConfig, own: list[Twin]) -> Working[corpus.Texts]:
    """Split as they were for the user's twins, so that none is scored on what it was trained on."""
    found, folder = [], Path(config.texts or "")
    for by_tails in {twin.by_tails for twin in own} or {False}:
        found.append((yield from corpus.read_folder(folder, config.charset, None, by_tails)))
    if len({"".join(each.held_out) for each in found}) > 1:
        raise InputError(f"your twins held out different parts of {config.texts}; evaluate them apart")
    return found[0]


def _by_recipe(twins: dict[str, Twin]) -> dict[str, list[Twin]]:
    """A twin that differs from an earlier one in its seed alone is not a line, but widens that one's band."""
    groups: dict[str, list[Twin]] = {}
    for name, twin in twins.items():
        recipe = twin.recipe | {"seed": 0}
        same = (known for known, seeds in groups.items() if seeds[0].recipe | {"seed": 0} == recipe)
        groups.setdefault(next(same, name), []).append(twin)
    return groups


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
