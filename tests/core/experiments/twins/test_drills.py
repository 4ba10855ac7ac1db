from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments.pretrain.batches import Batches
from linlens.core.experiments.pretrain.drills import RECALLED, Drills
from linlens.core.experiments.pretrain.run import DRILLS
from linlens.core.sequences.twins import SHIPPED, TOKENIZER, stretch, vocabulary
from linlens.core.sequences.twins.undrilled import NAMES, WORDS

TOKENS = vocabulary.read(SHIPPED / TOKENIZER)
PROSE = Path(stretch.__file__).with_name("filler.txt").read_text() + " ".join(
    ["", *NAMES, "Ishmael", "Ahab."]
)


def drills(text):
    return Drills.of(np.array(TOKENS.encode(text).ids, np.uint16), TOKENS)


ENGLISH, CHINESE = drills(PROSE), drills("他的狗叫小白。我爱小白。" * 40)


def test_no_word_or_name_of_the_tests_is_a_key_or_an_answer():
    pools = ENGLISH.tokens, ENGLISH.starts, ENGLISH.names, ENGLISH.rare
    drilled = {TOKENS.decode(ids) for pool in pools for ids in pool}
    assert " Ishmael" in drilled and not drilled & {f" {word}" for word in (*NAMES, *WORDS)}
    assert ENGLISH.undrilled.sum() == len(set(WORDS)) == 256


@pytest.mark.parametrize("made", [ENGLISH, CHINESE], ids=["English", "no spaces"])
@given(st.sampled_from([16, 17, 100, 256, 1024]), st.integers(0, 10**6))
def test_what_weighs_more_came_before_after_the_same_token_and_three_rows_in_eight_are_text(
    made, length, step
):
    batches = Batches(made, DRILLS[2], 8, length)
    ids, weights = batches.draw(0, step)
    assert (ids == batches.draw(0, step).ids).all() and (ids != batches.draw(1, step).ids).any()
    assert any((ids[0, n:] == ids[0, :-n]).all() for n in range(8, length // 2 + 1))
    assert all(row.astype(np.uint16).tobytes() in made.text.tobytes() for row in ids[5:])
    assert (weights[[0, 5, 6, 7]] == 1).all() and not made.undrilled[ids[weights == RECALLED]].any()
    assert length < 100 or (weights[1:5] == RECALLED).any(1).all()
    for row, t in zip(*np.nonzero(weights == RECALLED), strict=True):
        assert ((ids[row, 1:t] == ids[row, t]) & (ids[row, : t - 1] == ids[row, t - 1])).any()
