import pytest
import torch

import linlens
from linlens.core.attention.softmax import scores
from linlens.core.experiments import run
from linlens.core.experiments.induction import run as induction
from linlens.core.experiments.induction.config import InductionConfig
from linlens.core.experiments.induction.fitting import FittedMap
from linlens.core.runs.errors import InputError
from linlens.core.runs.progress import Progress
from tests.tiny_models import tiny_model

QUICK = {"lengths": (4, 16), "samples": 16, "features": (8,), "steps": 20}


def test_a_fitted_map_gets_closer_to_softmax_than_elu_on_new_sequences():
    generator = torch.Generator().manual_seed(0)
    q, k, v = 1.5 * torch.randn(3, 40, 2, 16, 4, generator=generator)
    fitted = FittedMap.start(q, 32, generator)
    list(fitted.fit(q[:32], k[:32], 150, generator))
    q, k, v = q[32:], k[32:], v[32:]
    with torch.no_grad():
        w, elu = fitted.weights(q, k), linlens.attention_weights(q, k)
        torch.testing.assert_close(fitted.attend(q, k, v)[0], w @ v, atol=1e-4, rtol=1e-4)
    assert (w - scores(q, k).softmax(-1)).abs().sum() < 0.6 * (elu - scores(q, k).softmax(-1)).abs().sum()


def test_lines_are_labelled_progress_is_shown_and_a_seed_repeats():
    *steps, result = induction.steps(InductionConfig(model=tiny_model("llama"), **QUICK))
    lines = [("softmax", "trained", None), ("elu", "untrained", None), ("fitted", "fitted", 8)]
    assert [(row["mechanism"], row["training"], row["features"]) for row in result.rows[::2]] == lines
    assert all(row["low"] <= row["accuracy"] <= row["high"] and row["samples"] >= 16 for row in result.rows)
    assert any(isinstance(step, Progress) and step.message.startswith("Fitting 8 features") for step in steps)
    assert result.rows == run("induction", model=tiny_model("llama"), **QUICK).rows


def test_a_length_that_does_not_fit_twice_is_refused():
    assert run("induction", model=tiny_model(), lengths=79, samples=16, fit=False).rows[0]["samples"] == 78
    with pytest.raises(InputError, match="at most 79"):
        run("induction", model=tiny_model(), lengths=80)


@pytest.mark.model
def test_distilgpt2_copies_until_swapped_and_a_fitted_map_wins_part_back():
    result = run("induction", lengths=(32, 128), samples=1024, features=128)
    assert result.extra["view"]["swapped"] == ["3.2", "3.10", "3.11", "4.6", "4.9", "5.9"]
    known = [0.94, 0.97, 0.03, 0.02, 0.60, 0.28]  # softmax, elu and fitted, from an independent script
    assert [row["accuracy"] for row in result.rows] == pytest.approx(known, abs=0.05)


@pytest.mark.gpu
def test_a_gpu_runs_swapped_and_fitted_heads_through_the_kernel():
    result = run("induction", model=tiny_model("llama"), device="cuda", **QUICK)
    assert [row["backend"] for row in result.rows[::2]] == ["torch", "triton", "triton"]
