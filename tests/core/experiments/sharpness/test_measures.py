import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.experiments.sharpness import measures


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("weights", "keys", "top"),
    [
        ([0, 1, 0], 1, 1),
        ([0.25] * 4, 4, 0.25),
        ([0.5, 0.25, 0.25], 2**1.5, 0.5),
        ([30, -30, 0], 2, 0.5),
        ([1e-8, 1e-8], 2, 0.5),
    ],
)
def test_known_rows(weights, keys, top):
    share = measures.normalised(torch.tensor(weights, dtype=torch.float32))
    assert measures.effective_keys(share).item() == pytest.approx(keys)
    assert measures.top_weight(share).item() == pytest.approx(top)


def test_a_row_without_weight_has_no_sharpness():
    assert measures.effective_keys(measures.normalised(torch.zeros(3))).isnan()


@given(st.integers(0, 999), st.integers(1, 40))
def test_signed_measures_stay_in_their_ranges(seed, n):
    share, softmax = measures.normalised(normal(seed, n)), normal(seed + 1, n).softmax(-1)
    assert 1 / measures.top_weight(share) - 1e-4 <= measures.effective_keys(share) <= n + 1e-4
    assert 0 <= measures.divergence(share, softmax) <= 1 + 1e-6
    assert measures.divergence(softmax, softmax) == 0
    assert measures.divergence(-softmax, softmax).item() == pytest.approx(1)


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 7))
def test_pooling_keeps_each_peak_with_its_sign(seed, n, block):
    w = normal(seed, n, n)
    pooled = measures.pool_peaks(w, block)
    assert pooled.shape == (math.ceil(n / block),) * 2
    for i, band in enumerate(w.split(block)):
        for j, cell in enumerate(band.split(block, dim=1)):
            assert pooled[i, j] == max(cell.flatten().tolist(), key=abs)


def test_hiding_the_first_key_is_softmax_over_the_rest_even_when_it_took_everything():
    scores = torch.tensor([[40.0, 1.0, 2.0]])
    hidden = measures.without_first(scores.softmax(-1), signed=False)
    torch.testing.assert_close(hidden[0], torch.cat([torch.zeros(1), scores[0, 1:].softmax(-1)]))
    assert measures.without_first(scores, signed=True).tolist() == [[0, 1, 2]]
