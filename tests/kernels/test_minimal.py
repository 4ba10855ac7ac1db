import pytest

from linlens.core.attention import oracle
from tests.exact import OUTPUT, assert_close, draw, fp16, fp32

pytest.importorskip("triton")
from linlens.kernels.minimal import minimal_attention


@pytest.mark.parametrize(("N", "D", "chunk"), [(1, 16, 16), (64, 32, 32), (150, 64, 16), (97, 16, 32)])
@pytest.mark.parametrize("dtype", [fp32, fp16])
def test_the_textbook_kernel_equals_the_oracle(N, D, chunk, dtype):
    x = draw(N, D, B=2, dtype=dtype)
    out = minimal_attention(x["q"], x["k"], x["v"], chunk)
    assert_close(out, oracle.linear(**x)[0], OUTPUT[dtype])
    assert out.dtype == dtype
