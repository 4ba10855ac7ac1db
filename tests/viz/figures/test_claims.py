from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from linlens.viz.figures.claims import Point, contrast, lesson, reaches, summed, unbeaten
from linlens.viz.figures.words import whole_percent

shares = st.sampled_from([0, 0.35, 0.351, 0.36, 0.5, 1]) | st.floats(-1, 1)
widths = st.sampled_from([0, 0.004, 0.1])
points = st.builds(lambda x, below, above: Point(x, x - below, x + above), shares, widths, widths)
named = st.dictionaries(st.sampled_from(["softmax", "a", "b", "c", "d"]), st.none() | points)


@given(named)
def test_a_contrast_is_two_points_whose_bands_lie_apart_or_else_all_of_them(found):
    claim, known = contrast(found, whole_percent, name=str), {k: x for k, x in found.items() if x}
    apart = [
        (a, b)
        for a, b in permutations(known, 2)
        if known[a].low > known[b].high and whole_percent(known[a].value) != whole_percent(known[b].value)
    ]
    if not known:
        assert claim is None
    elif apart:
        assert claim.keys in apart and not claim.level
        assert ("softmax" in claim.keys) == any("softmax" in pair for pair in apart)
        assert (claim.high, claim.low) == tuple(whole_percent(known[key].value) for key in claim.keys)
    else:
        assert claim.level and set(claim.keys) == set(unbeaten(known, whole_percent)) == set(known)


def test_each_claim_in_words():
    def said(**found):
        claim = contrast(found, "{:.0f}".format, name=str)
        return lesson(
            claim, "{more} holds more than {less}: {numbers}.", "{more} holds {amount}.", "?", unit="pair"
        )

    assert said(a=3, b=1) == "A holds more than b: 3 against 1."
    assert said(a=1, b=1.1) == "B and a are level: each holds 1 pair."
    assert said(a=Point(3, 1, 5), b=2) == "A and b are level within noise: each holds 2 to 3 pairs."
    assert said(a=2, b=2, c=2, d=2) == "All of these are level: each holds 2 pairs."
    assert (said(a=2, b=None), said(a=None)) == ("A holds 2 pairs.", "?")


def test_a_value_that_is_written_as_the_threshold_reaches_it():
    assert [reaches(x, 0.9, whole_percent) for x in (0.86, 0.897, 0.9)] == [False, True, True]


def test_errors_add_in_squares():
    assert summed([(1, Point(10, 7, 10)), (2, Point(5, 3, 5))]) == (20, 15, 20)
