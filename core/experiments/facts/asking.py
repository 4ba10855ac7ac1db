"""The user's facts in the prompt of a trained model: how many come back, and from where in the list."""

import math
from collections.abc import Iterator
from statistics import fmean

import torch
from torch.nn.utils.rnn import pad_sequence

from ...runs import Progress, Result, Row, Steps, Working
from ...runs.sampling import scored
from .config import FactsConfig
from .factfile import Facts
from .questions import Question, Quiz
from .subjects import Predict, open_subjects

MOST_ASKED = 256  # of more facts than this, a sample is asked for
_PARTS = 8  # stretches of the list that are scored apart
_TOKENS_AT_ONCE = 1024
Answers = list[tuple[Question, bool]]


def steps(config: FactsConfig, parsed: Facts, device: torch.device) -> Steps:
    assert config.model is not None
    facts = list({fact.key: fact for fact in parsed.facts}.values())
    subjects = yield from open_subjects(config.model, config.seed, device)
    quiz = Quiz(facts, subjects.tokenizer)
    most = quiz.most(subjects.context)
    extra = {"distinct": len(facts), "most": most}
    # (facts listed, questions, whether the fact is left out). The longest list asks for each equally often.
    every = min(len(facts), MOST_ASKED)
    rounds = [(2**i, config.reads, False) for i in range((most - 1).bit_length())]
    rounds += [(most, every * math.ceil(config.reads / every), False), (most, config.reads, True)]
    rows: list[Row] = []
    done, work = 0, len(subjects.predictors) * sum(count * reads for count, reads, _ in rounds)
    for count, reads, absent in rounds:
        asked = list(quiz.questions(count, reads, config.seed, absent))
        for name, predict in subjects.predictors.items():
            answers: Answers = []
            size = max(1, _TOKENS_AT_ONCE // max(len(each.ids) for each in asked))
            for batch in (asked[i : i + size] for i in range(0, reads, size)):
                report = Progress(f"Asking for one of {count:,} facts", done / work)
                answers += yield from _answers(predict, quiz, batch, report)
                done += count * len(batch)
            point = {"mechanism": name, "facts": count}
            rows.append(point | _scored("absent" if absent else "count", answers))
            rows += [point | row for row in _details(answers, count)] if count == most and not absent else []
        yield Result("facts", config.to_dict(), subjects.made, list(rows), extra)


def _answers(predict: Predict, quiz: Quiz, batch: list[Question], report: Progress) -> Working[Answers]:
    ids = pad_sequence([torch.tensor(each.ids) for each in batch], batch_first=True)
    first = min(each.answer for each in batch)
    logits = yield from predict(ids, ids.shape[1] - first + 1, report)
    return [(x, quiz.right(x, row[x.answer - first :])) for x, row in zip(batch, logits, strict=True)]


def _scored(task: str, answers: Answers) -> Row:
    shares = scored([fmean(right for _, right in answers)], len(answers))
    tokens = round(fmean(question.answer for question, _ in answers))
    return {"task": task, **shares, "reads": len(answers), "length": tokens}


def _details(answers: Answers, count: int) -> Iterator[Row]:
    """The same answers by their place in the list, and by fact."""
    parts = min(count, _PARTS)
    for part in range(parts):
        places = [place for place in range(count) if place * parts // count == part]
        if own := [(question, right) for question, right in answers if question.position in places]:
            yield _scored("position", own) | {"position": 1 + (places[0] + places[-1]) / 2}
    for fact in sorted({question.fact for question, _ in answers}):
        yield _scored("fact", [each for each in answers if each[0].fact == fact]) | fact._asdict()
