"""Each twin's loss on each token of a text, and its probability of one word once prose is put before it."""

import math
from dataclasses import replace

import numpy as np
import torch

from ...runs import InputError, OptionName, Progress, Result, Row, Steps, recorded
from ...runs.cache import BoundedCache
from ...runs.device import pick_device
from ...runs.textfile import tidied
from ...runs.units import significant
from ...sequences.twins import TWINS, scoring, vocabulary
from ...sequences.twins.lineup import lineup
from ...sequences.twins.store import Twin
from ...sequences.twins.text import tokenize
from .config import CompareConfig
from .question import Question, ask, knows_script

_known: BoundedCache[list[float]] = BoundedCache(most_bytes=0, most_entries=512)


def steps(config: CompareConfig) -> Steps:
    device = pick_device(config.device)
    named, notice = lineup(config.mechanisms, config.own or (), device)
    twins = {
        name + f"/seed={twin.recipe['seed']}" * (twin is not alike[0]): twin
        for name, alike in named.items()
        for twin in alike
    }
    by_folder = {twin.folder.name: name for name, twin in twins.items() if not twin.shipped}
    config = replace(config, shade=by_folder.get(config.shade, config.shade))
    if config.shade not in (*twins, *TWINS):
        raise InputError(OptionName("shade"), f" must be one of {', '.join(twins)}, not {config.shade!r:.40}")
    first = next(iter(twins.values()))
    tokens = tokenize(first.tokenizer, text := tidied(config.text), config.truncate)
    question = ask(first, text, tokens, config.token, config.distance)
    repeated = vocabulary.repeated(np.array(tokens.ids), first.common).tolist()

    rows: list[Row] = []
    summary: list[Row] = []
    for done, (name, twin) in enumerate(twins.items()):
        yield Progress(f"Reading {len(tokens.ids):,} tokens with each twin", done / len(twins))
        losses = _losses(twin, tokens.ids)
        for t, label in enumerate(tokens.labels):
            scored = {"loss": round(losses[t], 4), "repeated": repeated[t]}
            rows.append({"mechanism": name, "position": t, "token": label, **scored})
        kept = twin.net.bytes_kept(len(tokens.ids) + question.added)
        summary.append({"mechanism": name, **_answer(twin, question, losses), "bytes": kept})

    view = {"chosen": question.places.start, "added": question.added, "distance": question.distance}
    asked = {"text": question.word, "seen": question.distance is not None, "length": len(question.places)}
    extra: Row = {"asked": asked | {"whole": True}, "view": view | {"total": tokens.total}}
    extra |= {"tokens": tokens.labels, "twins": summary, "recall": _recorded_recall(twins)}
    seeds = sorted({twin.recipe["seed"] for twin in twins.values()})
    made = scoring.about(twins.values(), seeds[0]) | (
        {"seed": ", ".join(map(str, seeds))} if seeds[1:] else {}
    )
    extra |= {"reading": notice} if notice else {}
    yield Result("compare", tokens.stored(config.to_dict()), made, rows, extra)


def _answer(twin: Twin, question: Question, of_text: list[float]) -> Row:
    """The probability of the whole word, of its first token, and of the word without the text before."""
    length, places = len(question.places), question.places
    losses = _losses(twin, question.ids, length) if question.added else of_text[places.start : places.stop]
    unaided = losses if question.distance is None else _losses(twin, question.alone, length)
    chances = {"probability": sum(losses), "first_token": losses[0], "unaided": sum(unaided)}
    return {
        **{name: significant(math.exp(-loss), 4) for name, loss in chances.items()},
        "knows_script": knows_script(twin, question.word),
    }


def _losses(twin: Twin, ids: tuple[int, ...], last: int = 0) -> list[float]:
    """Kept, so that a click on another token, or a move of the slider, does not read the text again."""
    key = twin.key, ids, last
    return _known.get(key) or _known.put(key, scoring.losses(twin, torch.tensor([ids]), last)[0].tolist())


def _recorded_recall(twins: dict[str, Twin]) -> list[Row]:
    """The shipped twins' mean over many names. A result carries it, and so always draws the same."""
    return [
        {name: x for name, x in row.items() if name != "task"}
        for row in recorded.load("evaluate").rows
        if row["task"] == "name" and row["mechanism"] in twins and twins[row["mechanism"]].shipped
    ]
