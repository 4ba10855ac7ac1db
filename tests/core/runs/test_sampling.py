import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments.recall.ladder import half_point
from linlens.core.runs.sampling import interval


def test_agreeing_trials_of_all_right_give_wilsons_interval():
    assert interval([1.0] * 8, 100) == pytest.approx((0.9630, 1.0), abs=1e-4)


@given(st.lists(st.integers(0, 16), min_size=2, max_size=40))
def test_the_interval_holds_the_mean(counts):
    low, high = interval([count / 16 for count in counts], 16 * len(counts))
    assert 0 <= low <= sum(counts) / 16 / len(counts) <= high <= 1
    assert low < high


@pytest.mark.parametrize("sameness", [2, 1000])
def test_the_interval_covers_the_truth_even_when_reads_of_a_trial_go_together(sameness):
    random = np.random.default_rng(0)
    runs = random.binomial(64, random.beta(sameness, sameness, (1000, 8))) / 64
    covered = [low <= 0.5 <= high for low, high in (interval(run.tolist(), 512) for run in runs)]
    assert 0.92 <= np.mean(covered) <= 0.995


def test_the_half_point_is_interpolated_in_log_pairs():
    curve = [{"pairs": 4, "accuracy": 0.75}, {"pairs": 16, "accuracy": 0.25}]
    assert half_point(curve) == pytest.approx(8)
    assert half_point(curve[:1]) is None
