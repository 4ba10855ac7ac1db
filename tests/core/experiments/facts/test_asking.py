"""Facts in a model's prompt."""

from collections import Counter

import pytest
import torch
from tokenizers import Tokenizer

import linlens
from linlens.core.experiments.facts import asking
from linlens.core.experiments.facts.factfile import Fact
from linlens.core.experiments.facts.questions import Quiz
from linlens.core.experiments.facts.subjects import Subjects, open_subjects
from linlens.core.runs.errors import InputError
from linlens.core.sequences import twins
from linlens.core.sequences.twins import scoring, store
from linlens.viz.figures import card, cards
from tests.tiny_models import finish, tiny_model

TOKENIZER = Tokenizer.from_file(str(twins.SHIPPED / twins.TOKENIZER))
FACTS = [
    Fact(i + 1, f"key {i}", value)
    for i, value in enumerate(["Zoë", "1", "12", "New York", "New", "记忆", "a", "b"])
]
TEXT = "\n".join(f"{fact.key}: {fact.value}" for fact in FACTS)


def scores(result, task, key):
    return {row[key]: row["accuracy"] for row in result.rows if row["task"] == task}


@pytest.mark.parametrize("lines", [3, 8])
def test_a_reader_of_the_last_few_lines_gets_just_those(lines, monkeypatch):
    def predict(ids, last, progress):
        """It knows each next token, unless the line being repeated is out of its sight."""
        yield progress
        logits = torch.zeros(*ids.shape, TOKENIZER.get_vocab_size())
        for row, each in zip(logits, ids.tolist(), strict=True):
            while each[-1] == 0:
                each.pop()
            *listed, asked = TOKENIZER.decode(each).split("\n")
            following = [*each[1:], *TOKENIZER.encode("\n").ids]
            row[range(len(each)), following] = 1.0 if asked in listed[-lines:] else -1.0
        return logits[:, -last:]

    def opened(model, seed, device):
        yield from ()
        return Subjects({"model": predict}, TOKENIZER, 1000, {})

    monkeypatch.setattr(asking, "open_subjects", opened)
    result = linlens.run("facts", text=TEXT, model="a/reader", reads=16)
    assert scores(result, "count", "facts") == {n: min(1, lines / n) for n in (1, 2, 4, 8)}
    assert scores(result, "position", "position") == {place: place > 8 - lines for place in range(1, 9)}
    assert scores(result, "absent", "facts") == {8: 0}
    assert [row["reads"] for row in result.rows if row["task"] == "fact"] == [2] * 8
    assert card(result, "count").chart.takeaway == (
        f"From the longest list drawn, reader recalls {lines / 8:.0%}, against 0% when the fact is left out."
    )
    assert "level within noise" in card(result, "position").chart.takeaway  # from two questions a place


@pytest.mark.parametrize("seed", range(5))
def test_each_question_lists_its_fact_where_it_says(seed):
    asked = list(Quiz(FACTS, TOKENIZER).questions(4, 16, seed, absent=False))
    assert set(Counter(each.fact for each in asked).values()) == {2}
    assert Counter(each.position for each in asked) == dict.fromkeys(range(4), 4)
    for each in asked:
        *listed, last = TOKENIZER.decode(each.ids).split("\n")
        assert len(set(listed)) == 4 and listed[each.position] == last
        assert TOKENIZER.decode(each.ids[each.answer :]) == f" {each.fact.value}"


def test_a_value_that_begins_another_must_stop():
    quiz = Quiz(FACTS, TOKENIZER)
    short, long = (
        next(q for q in quiz.questions(1, 8, 0, False) if q.fact.value == v) for v in ("New", "New York")
    )
    logits = torch.eye(TOKENIZER.get_vocab_size())[[*long.ids[long.answer :], quiz.end]]
    assert (quiz.right(long, logits), quiz.right(short, logits)) == (True, False)


def test_a_twins_logits_are_those_of_the_next_token():
    ids, cpu = torch.tensor([TOKENIZER.encode(TEXT).ids]), torch.device("cpu")
    logits = finish(finish(open_subjects("twins/hybrid", 0, cpu)).predictors["hybrid"](ids, 6, None))
    losses = torch.nn.functional.cross_entropy(logits[0, :-1], ids[0, -5:], reduction="none")
    torch.testing.assert_close(losses, scoring.losses(store.load("twins/hybrid", cpu), ids)[0, -5:])


def test_all_twins_answer_and_the_result_reads_back():
    result = linlens.run("facts", text="cat: Pepper\ndog: Rufus\ncat: Milo", model="twins", reads=2)
    result = linlens.Result.from_json(result.to_json().encode(), "it")
    assert [row["mechanism"] for row in result.rows if row.get("value") == "Milo"] == list(twins.TWINS)
    assert "Pepper" not in {row.get("value") for row in result.rows}
    assert [each.name for each in cards(result)] == ["count", "position", "answers"]
    assert "2.6 M-parameter models · trained" in cards(result)[0].provenance


@pytest.mark.parametrize("family", ["qwen3_5", "llama4-chunked", "mamba", "gemma2"])
def test_it_needs_only_logits_and_says_how_many_facts_fit(family):
    text = "\n".join(f"<b>{i}</b>: {i}" for i in range(20))
    result = linlens.run("facts", text=text, model=tiny_model(family), reads=2)
    assert 4 < result.extra["most"] < 20 and max(row["length"] for row in result.rows) <= 160
    assert f"Only {result.extra['most']} of your 20 facts fit" in card(result, "count").chart.note
    assert len(scores(result, "fact", "key")) == 20 and "&lt;b&gt;0" in card(result, "answers").chart.html


@pytest.mark.parametrize(
    ("family", "text", "cause"),
    [
        ("bert", TEXT, "not causal"),
        ("gpt2", "a: b\nc: b", "different values"),
        ("gpt2", f"a: b\nc: {'é' * 99}", "fit twice"),
    ],
)
def test_refusals(family, text, cause):
    with pytest.raises(InputError, match=cause):
        linlens.run("facts", text=text, model=tiny_model(family))
