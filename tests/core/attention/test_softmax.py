import torch
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.attention.softmax import band, scores, sliding


@given(length=st.integers(2, 40), window=st.integers(1, 39))
def test_a_window_sees_the_newest_keys_only_whether_blocked_or_masked(length, window):
    window = min(window, length - 1)
    q, k, v = torch.randn(3, 2, 3, length, 8, generator=torch.Generator().manual_seed(length))
    v, rows = v[..., :5], []
    for t in range(length):
        seen = slice(max(0, t + 1 - window), t + 1)
        rows.append((q[:, :, t, None] @ k[:, :, seen].mT / 8**0.5).softmax(-1) @ v[:, :, seen])
    torch.testing.assert_close(sliding(q, k, v, band(window, q)), torch.cat(rows, 2))
    torch.testing.assert_close(scores(q, k, window).softmax(-1) @ v, torch.cat(rows, 2))


def test_queries_at_chosen_positions_get_those_rows():
    source = torch.Generator().manual_seed(0)
    (q, k), g = torch.randn(2, 1, 2, 9, 4, generator=source), -torch.rand(1, 2, 9, generator=source)
    g[..., 3], at = -torch.inf, torch.tensor([7, 2, 4])
    torch.testing.assert_close(
        scores(q[:, :, at], k, 5, g, at).softmax(-1), scores(q, k, 5, g).softmax(-1)[:, :, at]
    )
