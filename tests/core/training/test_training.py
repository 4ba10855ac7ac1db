import pytest
import torch

from linlens.core.training.muon import Muon, orthogonal
from linlens.core.training.net import Shape, seeded


@pytest.mark.parametrize("shape", [(3, 24), (16, 16), (48, 16)])
def test_muon_takes_the_steps_of_pytorchs(shape):
    source = torch.Generator().manual_seed(0)
    start = torch.randn(2, *shape, generator=source)
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    muons = (
        Muon(ours, torch.tensor(0.01), 0.1, torch.bfloat16),
        torch.optim.Muon(theirs, lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for gradients in torch.randn(4, 2, *shape, generator=source):
        for x, gradient in zip(ours + theirs, [*gradients, *gradients], strict=True):
            x.grad = gradient.clone()
        for each in muons:
            each.step()
    moved, wanted = (torch.stack(each).detach() - start for each in (ours, theirs))
    assert (moved - wanted).norm() < 0.05 * wanted.norm()  # both round to bf16 fifteen times


def test_a_step_is_nearly_orthogonal_and_nothing_stays_nothing():
    x = torch.randn(3, 40, 12, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1.5, 0, 12)
    assert (torch.linalg.svdvals(orthogonal(x)) - 1).abs().max() < 0.35
    assert not orthogonal(torch.zeros(1, 4, 4)).any()


@pytest.mark.parametrize("mechanism", ["gated_deltanet", "gla", "elu_gated"])
def test_a_published_layer_starts_as_an_induction_head(mechanism):
    layer = seeded(Shape(mechanism, 1, 24, 3, 10, published=True), 0).layers[0].attention
    q, k, *_ = layer.project(torch.randn(1, 9, 24, generator=torch.Generator().manual_seed(0)))
    torch.testing.assert_close(k[:, :, 1:], q[:, :, :-1])
    forgotten = 1 - layer.project(torch.zeros(1, 1, 24))[3].log_gate.exp().view(3, -1)[:, 0]
    assert forgotten.tolist() == pytest.approx([0.001, 0.0173, 0.3], rel=0.01)


def test_the_hybrid_is_one_of_the_patterns():
    def kinds(*sizes, **more):
        return "".join(rule.name[0] for rule in Shape(*sizes, 24, 3, 10, **more).rules)

    assert kinds("hybrid", 8) == kinds("gated_deltanet", 8, period=4) == "ggsgggsg"
    assert kinds("kda", 8, period=8) == "kkkkskkk" and kinds("kda", 2, period=2) == "ks"
