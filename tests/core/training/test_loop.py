import pytest
import torch

from linlens.core.mechanisms import MECHANISMS
from linlens.core.oracle import relative_error
from linlens.core.training.loop import Member, Plan, Trainer, prepare
from linlens.core.training.model import Model
from linlens.core.training.rehearsal import Outcome, Rehearsals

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
@pytest.mark.parametrize("name", ["recency", "selective"])
def test_a_graph_trains_as_eager_steps_do(name):
    torch.testing.assert_close(*(losses(name, device="cuda", graphs=on) for on in (True, False)))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (None, Outcome("auto", True)),
        ("exit 1", Outcome("auto", False)),
        (
            "echo started; echo 'RuntimeError: no' >&2",
            Outcome("torch", False, "the kernel failed its check (RuntimeError: no)"),
        ),
        ("echo started agreed", Outcome("auto", False, "the step could not be captured (it crashed)")),
    ],
)
def test_a_rehearsal_says_how_far_it_got(script, expected, tmp_path, monkeypatch):
    if script:
        (stand_in := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        stand_in.chmod(0o755)
        monkeypatch.setattr("sys.executable", str(stand_in))
    model = Model(MECHANISMS["delta"], 8)
    rehearsals = Rehearsals([model], Plan(MEMBERS, 4, 24, 8, 2), torch.device("cpu"), graphs=True)
    assert rehearsals.outcome(model, timeout=120) == expected
    rehearsals.close()
