"""Drawing some of a result's mechanisms: those that were asked for, or the few that answer its question."""

from collections.abc import Collection, Sequence

from ...core.experiments import experiment
from ...core.runs import InputError, Result
from .words import known_rows

ALL = "all"
ON_PAGE, ON_SLIDE = 5, 4  # lines in a figure, unless more are asked for


def held(result: Result) -> list[str]:
    """The mechanisms to choose among."""
    pickable = experiment(result.experiment).declaration.pickable
    return list(dict.fromkeys(row["mechanism"] for row in result.rows if pickable(result, row)))


def few(result: Result, most: int = ON_PAGE) -> list[str]:
    """The mechanisms to draw when nobody has chosen."""
    names, declared = held(result), experiment(result.experiment).declaration
    ranked = dict.fromkeys([*declared.baselines, *declared.telling(result.config), *names])
    chosen = [name for name in ranked if name in names][: min(most, declared.few)]
    return [name for name in names if name in chosen]


def checked(result: Result, only: Sequence[str]) -> list[str] | None:
    """A user's choice, or None for all of it."""
    names, variant = held(result), experiment(result.experiment).declaration.variant
    known = [*names, *dict.fromkeys(str(row[variant]) for row in result.rows if variant and row.get(variant))]
    if list(only) == [ALL] and ALL not in known:
        return None
    if not names:
        raise InputError("this result has no mechanisms to choose among")
    if stray := [name for name in only if name not in known]:
        raise InputError(f"this result has no {stray[0]!r:.40}; it has {', '.join(known)}")
    return list(only) if set(only) & set(names) else [*names, *only]


def narrowed(result: Result, only: Collection[str]) -> Result:
    """For drawing alone: `extra["whole"]` keeps the rows that were left out."""
    declared = experiment(result.experiment).declaration
    gone = set(held(result)) - {*only, *declared.baselines}
    rows = [row for row in declared.thinned(result.rows, only) if row["mechanism"] not in gone]
    extra = {**result.extra, "whole": result.rows}
    for key in extra.keys() & declared.by_mechanism:
        extra[key] = {name: each for name, each in extra[key].items() if name not in gone}
    for key in extra.keys() & declared.tables:
        extra[key] = [row for row in declared.thinned(extra[key], only) if row["mechanism"] not in gone]
    for key in extra.keys() & declared.by_row:
        paired = zip(extra[key], result.rows, strict=True)
        extra[key] = [each for each, row in paired if row["mechanism"] not in gone]
    config, made = dict(result.config), dict(result.provenance)
    if config.get("mechanisms"):
        config["mechanisms"] = [name for name in config["mechanisms"] if name not in gone]
    if gone and not any(m.beta for m in known_rows({row["mechanism"] for row in rows})):
        made.pop("beta", None)
    found = Result(result.experiment, config, made, rows, extra)
    return widest(found) if made.get("recorded") else found


def widest(result: Result) -> Result:
    return experiment(result.experiment).declaration.widest(result)
