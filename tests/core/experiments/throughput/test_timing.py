import types
import weakref

import pytest
import torch

from linlens.core.experiments.throughput import timing

CPU = torch.device("cpu")


@pytest.mark.parametrize(("seconds", "calls"), [(1.0, 3), (1e-4, 1 + 14 * 30)])
def test_a_short_call_is_sampled_in_bursts_and_a_long_one_alone(monkeypatch, seconds, calls):
    made = []
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: len(made) * seconds))
    found = list(timing.samples(lambda: made.append(None), CPU))
    assert [sample.seconds for sample in found] == pytest.approx([seconds] * len(found))
    assert len(made) == calls


def test_a_ring_visits_every_copy_and_holds_one_output_for_each():
    turns, outputs = [], []

    def call(i):
        out = torch.zeros(1)
        turns.append(i)
        outputs.append(weakref.ref(out))
        return out

    ring = timing.Ring(call, 3)
    for _ in range(7):
        ring()
    assert turns == [1, 2, 0, 1, 2, 0, 1]
    assert [ref() is not None for ref in outputs] == [False] * 4 + [True] * 3


def test_small_inputs_get_enough_copies_to_leave_the_cache():
    assert [timing.copies_needed(n * 2**20, CPU) for n in (1, 32, 1024)] == [96, 3, 1]
