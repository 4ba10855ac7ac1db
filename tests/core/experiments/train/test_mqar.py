import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments.train.config import RECALL
from linlens.core.experiments.train.mqar import draw


@given(st.sampled_from(RECALL), st.integers(1, 128), st.integers(0, 41))
def test_every_key_is_asked_once_for_its_newest_value(task, pairs, spare):
    start = (4 if task == "overwrite" else 2) * pairs
    length = start + 2 * pairs + spare
    for tokens, asked, labels in zip(*(x.tolist() for x in draw(task, pairs, length, 3, 0)), strict=True):
        keys, values = tokens[0:start:2], tokens[1:start:2]
        newest = dict(zip(keys, values, strict=True))
        gaps = {tokens[i] for i in range(start, length) if i not in asked}
        assert len(tokens) == length and len(newest) == pairs and len(set(values)) == len(values)
        assert all(1 <= key < 256 for key in keys) and all(256 <= value < 512 for value in values)
        assert all(i >= start and i % 2 == 0 for i in asked)
        assert {tokens[i]: label for i, label in zip(asked, labels, strict=True)} == newest
        assert not gaps & set(keys) and max(gaps) < 512
        assert task == "filler" or gaps == {0}


def test_query_slots_follow_the_power_law():
    slots = (draw("plain", 1, 34, 20000, 0).asked.flatten().long() - 2) // 2
    weights = torch.arange(1, 17) ** -0.99
    torch.testing.assert_close(slots.bincount() / 20000, weights / weights.sum(), atol=0.01, rtol=0)


def test_the_order_of_the_queries_does_not_give_away_the_pair():
    means = draw("plain", 8, 128, 4000, 0).asked.float().mean(0)
    assert means.max() - means.min() < 3
