from itertools import cycle

import pytest
import torch

from linlens.core.attention.oracle import relative_error
from linlens.core.experiments.train import mqar
from linlens.core.experiments.train.model import fresh_net
from linlens.core.experiments.train.plan import Member, Plan
from linlens.core.mechanisms.table import MECHANISMS
from tests.core.mechanisms import copies
from tests.exact import DEVICE
from tests.tiny_models import finish

MEMBERS = [Member("plain", 0, 0.01), Member("filler", 1, 0.03)]


def trained(name, members=MEMBERS, device="cpu", graphs=False):
    small = Plan(members, pairs=4, length=24, steps=8, batch=2)
    nets = [fresh_net("plain", name, 8, each.seed).to(device) for each in members]
    trainer = small.trainer(nets, finish(small.data("train", 16, torch.device(device))), graphs)
    assert list(trainer.run())[-1] == 8
    return trainer


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_model_cannot_see_the_future(name):
    tokens = torch.randint(512, (1, 24), generator=torch.Generator().manual_seed(0))
    changed, asked = torch.cat([tokens[:, :13], tokens[:, 13:].flip(-1)], -1), torch.full((1, 1), 12)
    torch.testing.assert_close(
        *(mqar.logits(fresh_net("plain", name, 8, 0), each, asked) for each in (tokens, changed))
    )


def test_a_member_trains_as_it_would_alone_even_beside_one_that_overflows(monkeypatch):
    alone, loss, factors = trained("gated_delta", MEMBERS[1:]).losses, Plan.loss, cycle([torch.inf, 1])
    monkeypatch.setattr(Plan, "loss", lambda *given: loss(*given) * next(factors))
    together = trained("gated_delta")
    assert together.losses[:, 0].isinf().all() and together.nets[0].embed.weight.isfinite().all()
    torch.testing.assert_close(together.losses[:, 1:], alone)


@pytest.mark.parametrize("name", ["gated", "recency", "kda"])
def test_gates_are_learned(name):
    assert (trained(name).nets[0].layers[0].attention.gate.bias != 5).all()


@pytest.mark.parametrize("name", ["selective", "dpfp"])
def test_the_kernels_backward_gives_the_models_gradient(name):
    pytest.importorskip("triton")
    net, found = fresh_net("plain", name, 8, 0).to(DEVICE), []
    plan = Plan(MEMBERS[:1], 4, 24, 1, 2)
    batch = finish(plan.data("train", 2, torch.device(DEVICE))).at(0)
    for backend in ("triton", "torch"):
        net.layers[0].attention.rule = MECHANISMS[name].using(backend=backend)
        found.append(torch.autograd.grad(plan.loss(net, *(x[0] for x in batch)), net.embed.weight)[0])
    assert relative_error(*found) < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["recency", "selective", "gated_delta", "my_delta", "my_softmax"])
def test_a_graph_trains_as_eager_steps_do(name, registry):
    copies.register()
    graphed, eager = (trained(name, device="cuda", graphs=on) for on in (True, False))
    assert graphed.graphs and not eager.graphs
    torch.testing.assert_close(graphed.losses, eager.losses)


@pytest.mark.gpu
def test_a_step_that_cannot_be_captured_trains_eagerly(monkeypatch):
    expected, loss = trained("selective", device="cuda").losses, Plan.loss
    monkeypatch.setattr(Plan, "loss", lambda *given: (given[2].sum().item(), loss(*given))[1])
    trainer = trained("selective", device="cuda", graphs=True)
    assert not trainer.graphs
    torch.testing.assert_close(trainer.losses, expected)
