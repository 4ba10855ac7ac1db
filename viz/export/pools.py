"""Which results may share a figure, which are seeds of one run, and whose labels are whose."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...core.experiments import experiment
from ...core.mechanisms.table import MECHANISMS
from ...core.runs import InputError, Result
from ...core.sequences.twins import BUDGET, UNSTATED

Named = tuple[str, Result]  # by its file or its recording
# The budget in a pretrain result's recipe, which says what the options came to. Heads only split the width.
_RECIPE = ("edition", *BUDGET, "texts", "drills", "tokenizer")
_TIMED = ("throughput", "decide")  # a mean over two devices would be true of neither


def pools(named: Sequence[Named]) -> list[list[Named]]:
    """The results that differ only in their seed, together. Those that cannot be compared are refused."""
    results = [result for _, result in named]
    for each in named[1:]:
        _check_comparable(named[0], each, results)
    alike: list[list[Named]] = []
    for each in named:
        own = settings(each[1], results)
        if pool := next((pool for pool in alike if settings(pool[0][1], results) == own), None):
            pool.append(each)
        else:
            alike.append([each])
    return [pool for each in alike for pool in _counted_once(each)]


def split_labels(
    labels: Sequence[str], pooled: Sequence[Sequence[Named]], sources: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """A label for each pool, if any, and the new names of mechanisms. “lr=0.01” is a label like any other."""
    held = dict.fromkeys(row["mechanism"] for pool in pooled for _, result in pool for row in result.rows)
    titles, renames = [], {}
    for label in labels:
        name, equals, text = label.partition("=")
        if equals and name in held:
            renames[name] = text.strip()
        elif equals and name in MECHANISMS:
            raise InputError(f"--labels names {name}, but there is only {', '.join(held)}")
        else:
            titles.append(label.strip())
    if len(sources) == 1 and len(titles) == len(held) == 1 and not renames:
        titles, renames = [], dict.fromkeys(held, titles[0])
    elif titles and (len(sources) == 1 or len(titles) not in (len(pooled), len(sources))):
        each = f"one name for each result or pool of seeds ({len(pooled)} here), or " * (len(sources) > 1)
        given = ", ".join(map(repr, titles))
        raise InputError(f"--labels takes {each}MECHANISM=NAME for any of {', '.join(held)}; not {given}")
    elif len(titles) > len(pooled):
        by_source = dict(zip(sources, titles, strict=True))
        if mixed := [pool for pool in pooled if len({by_source[source] for source, _ in pool}) > 1]:
            names = " and ".join(source for source, _ in mixed[0])
            raise InputError(f"{names} differ only in their seed, so they are one line and take one label")
        titles = [by_source[pool[0][0]] for pool in pooled]
    for names_given in (titles, list(renames.values())):
        if "" in names_given or len(set(names_given)) < len(names_given):
            raise InputError("--labels takes names that are not empty, and that differ from each other")
    return titles, renames


def settings(result: Result, among: Sequence[Result]) -> dict[str, Any]:
    """What a run was asked for and ran in, apart from its seed and where it wrote."""
    declared = experiment(result.experiment).declaration
    found = dict(result.config)
    if _have_recipes(among):  # they know the texts by their digest, wherever those lay
        found = {name: x for name, x in found.items() if name != "size"} | result.extra["recipe"]
    made = ("dtype", "device") if result.experiment in _TIMED else ("dtype",)
    found |= {name: result.provenance.get(name) for name in made}
    return {name: x for name, x in found.items() if name not in ("seed", declared.folder, declared.weights)}


def seeds(result: Result) -> range:
    """A sweep counts on from its seed."""
    first = result.config.get("seed") or 0
    return range(first, first + (result.config.get("seeds") or 1))


def _have_recipes(results: Sequence[Result]) -> bool:
    return all(each.extra.get("recipe") for each in results)


def _budget(result: Result, among: Sequence[Result]) -> Mapping[str, Any]:
    recipe = UNSTATED | (result.extra.get("recipe") or {})
    if _have_recipes(among):
        return {name: recipe.get(name) for name in _RECIPE}
    made = result.provenance
    stated = {
        "model": str(made.get("model")).removesuffix("s"),
        "budget": made.get("budget"),
        **result.config,
    }
    budget = {name: stated.get(name) for name in experiment(result.experiment).declaration.budget}
    # Weights that are loaded have had steps already.
    return {"edition": recipe["edition"], **budget, "load": bool(result.config.get("load"))}


def _check_comparable(first: Named, second: Named, among: Sequence[Result]) -> None:
    (a, one), (b, other) = first, second
    if one.experiment != other.experiment:
        cause = f"{a} is a result of {one.experiment} and {b} of {other.experiment}"
        raise InputError(f"{cause}; only results of one experiment can be overlaid")
    ours, theirs = _budget(one, among), _budget(other, among)
    for name in ours:
        if ours[name] != theirs[name]:
            x, y = ("the default" if each[name] is None else each[name] for each in (ours, theirs))
            raise InputError(
                f"{a} and {b} differ in {name} ({x!s:.60} against {y!s:.60}); "
                "trained models are compared only at one size and budget"
            )


def _counted_once(pool: list[Named]) -> list[list[Named]]:
    """One seed that gave other numbers, as after a change to a rule, is no further sample but a line."""
    repeats = len({seeds(result) for _, result in pool}) == 1
    for index, (b, other) in enumerate(pool):
        for a, one in pool[:index]:
            shared = set(seeds(one)) & set(seeds(other))
            if shared and (one.rows == other.rows or not repeats):
                cause = f"{a} and {b} both hold the run with seed {min(shared)}"
                raise InputError(f"{cause}, which would count twice; leave one out")
    return [[each] for each in pool] if repeats else [pool]
