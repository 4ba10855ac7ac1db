import pytest
import torch

from linlens.core.experiments.throughput.footprint import peak_bytes

MIB = 2**20


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_peak_counts_temporaries_but_not_what_was_there_before(device):
    def mib(count):
        return torch.empty(count * MIB, dtype=torch.uint8, device=device)

    def call():
        both = mib(4), mib(2)
        del both
        return mib(1)

    before = mib(16)
    result, peak = peak_bytes(call, before.device)
    assert (result.nbytes, peak) == (MIB, 6 * MIB)


def test_a_call_that_raises_leaves_the_next_measurable():
    with pytest.raises(ZeroDivisionError):
        peak_bytes(lambda: 1 / 0, torch.device("cpu"))
    assert peak_bytes(lambda: torch.empty(256), torch.device("cpu"))[1] == 1024
