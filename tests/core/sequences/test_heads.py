import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.runs.errors import InputError
from linlens.core.sequences.heads import head_names, named_heads


def test_heads_layers_and_ranges():
    assert named_heads("3.10, 3.1;3.10", 6, 12) == {3: [1, 10]}
    assert named_heads("0-1 3.*", 4, 2) == {0: [0, 1], 1: [0, 1], 3: [0, 1]}
    assert named_heads("all", 2, 1) == {0: [0], 1: [0]}


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 11)), min_size=1))
def test_names_round_trip(heads):
    names = [f"{layer}.{head}" for layer, head in sorted(heads)]
    assert head_names(named_heads(", ".join(reversed(names)), 6, 12)) == names


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("6", "layer must be from 0 to 5"),
        ("1.12", "head must be from 0 to 11"),
        ("3-1", "'3-1'"),
        ("", "heads must"),
    ],
)
def test_heads_that_do_not_exist_are_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        named_heads(spec, 6, 12)
