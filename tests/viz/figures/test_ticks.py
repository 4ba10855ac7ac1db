from hypothesis import given
from hypothesis import strategies as st

from linlens.viz.figures import ticks


@given(low=st.floats(1, 1e6), spread=st.floats(4, 1e9))
def test_an_axis_has_a_few_ticks_within_its_data(low, spread):
    for axis in (ticks.decimal, ticks.binary):
        inside = [x for x in axis([low, low * spread], str)["tickvals"] if low <= x <= low * spread]
        assert 1 <= len(inside) <= 9


def test_labels():
    assert [ticks.tokens(n) for n in (512, 4096, 2**20)] == ["512", "4K", "1M"]
    assert [ticks.count(n) for n in (12, 2500, 3e8)] == ["12", "2.5k", "300M"]
