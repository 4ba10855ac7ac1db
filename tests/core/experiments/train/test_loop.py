import pytest
import torch

from linlens.core.attention.oracle import relative_error
from linlens.core.experiments.train.loop import Member, Plan, Trainer, prepare
from linlens.core.experiments.train.model import Model
from linlens.core.mechanisms.table import MECHANISMS

MEMBERS = [Member("plain", 0, 0.01), Member("filler", 1, 0.03)]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def trainer(name, members=MEMBERS, backend="auto", device="cpu", graphs=False):
    plan = Plan(members, pairs=4, length=24, steps=8, batch=2)
    work = prepare(plan, "train", 16, torch.device(device))
    with pytest.raises(StopIteration) as finished:
        while True:
            next(work)
    return Trainer(Model(MECHANISMS[name], 8, backend), plan, finished.value.value, graphs)


def losses(*args, **options):
    training = trainer(*args, **options)
    assert list(training.run())[-1] == 8
    return training.losses


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_model_cannot_see_the_future(name):
    training = trainer(name)
    tokens = torch.randint(512, (2, 1, 24), generator=torch.Generator().manual_seed(0))
    changed, asked = torch.cat([tokens[..., :13], tokens[..., 13:].flip(-1)], -1), torch.full((2, 1, 1), 12)
    logits = [training.model.logits(training.weights, each, asked) for each in (tokens, changed)]
    torch.testing.assert_close(*logits)


@pytest.mark.parametrize("name", ["recency", "selective", "gated_delta"])
def test_a_member_trains_as_it_would_alone(name):
    torch.testing.assert_close(losses(name)[:, 1:], losses(name, MEMBERS[1:]), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("name", "learned"), [("gated", True), ("recency", True), ("identity", False)])
def test_gates_are_learned(name, learned):
    training = trainer(name)
    assert training.model.named(training.gradient()[1])["bias"][..., -2].all() == learned


@pytest.mark.parametrize("name", ["elu", "selective", "dpfp"])
def test_the_kernels_backward_gives_the_models_gradient(name):
    pytest.importorskip("triton")
    found, expected = (trainer(name, backend=b, device=DEVICE).gradient()[1] for b in ("triton", "torch"))
    assert relative_error(found, expected) < (5e-2 if DEVICE.type == "cuda" else 1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["recency", "selective", "gated_delta"])
def test_a_graph_trains_as_eager_steps_do(name):
    torch.testing.assert_close(*(losses(name, device="cuda", graphs=on) for on in (True, False)))


@pytest.mark.gpu
def test_a_step_that_cannot_be_captured_trains_eagerly(monkeypatch):
    expected, gradient = losses("selective", device="cuda"), Trainer.gradient
    monkeypatch.setattr(Trainer, "gradient", lambda self: (self.weights.sum().item(), gradient(self))[1])
    training = trainer("selective", device="cuda", graphs=True)
    assert list(training.run())[-1] == 8 and not training.graphs
    torch.testing.assert_close(training.losses, expected)
