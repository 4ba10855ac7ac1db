import pytest

import linlens
from linlens.core.experiments.evaluate.tasks import NAMES, tasks
from linlens.core.runs import recorded
from linlens.core.sequences.twins import CONTEXT, SHIPPED, TOKENIZER, TWINS, vocabulary

TOKENS = vocabulary.read(SHIPPED / TOKENIZER)


def test_every_answer_stands_earlier_in_its_sequence_and_fits_the_context():
    for task in tasks(TOKENS, len(NAMES), 0):
        assert task.ids.shape[1] <= CONTEXT
        if task.name == "copy":
            assert (task.ids[task.asked] == task.ids.roll(task.length, 1)[task.asked]).all()
            continue
        for ids, asked, name in zip(task.ids.tolist(), task.asked.tolist(), NAMES, strict=True):
            *before, answer = ids[: asked.index(True) + 1]
            assert f" {name}." in TOKENS.decode(before) and answer == TOKENS.encode(f" {name}").ids[0]


def test_the_recording_has_every_twin_and_softmax_learned():
    rows = recorded.load("evaluate").rows
    assert {(row["mechanism"], row["seeds"]) for row in rows} == {(name, 2) for name in TWINS}
    assert min(row["count"] for row in rows) >= 32
    assert next(row["high"] for row in rows if (row["mechanism"], row["task"]) == ("softmax", "all")) <= 3.5
    copied = {row["mechanism"]: row["low"] for row in rows if (row["task"], row["length"]) == ("copy", 500)}
    assert min(copied["softmax"], copied["hybrid"]) >= 0.95


@pytest.mark.parametrize(("name", "copies"), [("softmax", True), ("hybrid", True), ("window", False)])
def test_the_stored_weights_copy_500_tokens_as_recorded(name, copies):
    def score(result):
        wanted = name, "copy", 500
        return next(r["score"] for r in result.rows if (r["mechanism"], r["task"], r["length"]) == wanted)

    live = score(linlens.run("evaluate", mechanisms=name, trials=1))
    assert (live >= 0.95) == copies and live == pytest.approx(score(recorded.load("evaluate")), abs=0.02)
