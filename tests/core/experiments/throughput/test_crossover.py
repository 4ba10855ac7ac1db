import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments.throughput.crossover import Crossover, crossover, speedups


@given(start=st.floats(65, 4000), power=st.floats(0.2, 2))
def test_a_power_law_crosses_where_it_should(start, power):
    found = crossover({n: (n / start) ** power for n in (64, 256, 1024, 4096)})
    assert found.length == pytest.approx(start)


def test_a_lucky_short_point_is_not_the_crossover():
    assert crossover({64: 1.1, 256: 0.5, 1024: 2}) == Crossover(256, 1024, pytest.approx(512))


def test_no_length_is_made_up_outside_the_timed_ones():
    assert crossover({64: 2, 256: 3}) == Crossover(None, 64)
    assert crossover({64: 0.2, 256: 0.3}) == Crossover(256, None)


def test_speedups_take_our_best_backend_where_both_were_timed():
    timed = [
        ("softmax", "torch", 64, 8),
        ("elu", "torch", 64, 4),
        ("elu", "triton", 64, 2),
        ("elu", "fla", 64, 1),
        ("elu", "triton", 128, 2),
    ]
    rows = [
        {"mechanism": m, "backend": b, "length": n, "ms": ms, "mode": "prefill", "status": "ok"}
        for m, b, n, ms in timed
    ]
    assert speedups(rows, "prefill", "elu") == {64: 4}
