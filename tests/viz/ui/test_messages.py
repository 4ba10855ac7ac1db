"""Refusals in the page's words. Each is a real one, so these also hold the places that raise them."""

import asyncio
import pickle
import sys
from types import SimpleNamespace

import pytest

import linlens
from linlens.core.experiments import EXPERIMENTS
from linlens.core.runs.errors import Advice, InputError, OptionName
from linlens.viz.ui import zero_gpu
from linlens.viz.ui.form import Form
from linlens.viz.ui.host import Host
from linlens.viz.ui.messages import labelled
from linlens.viz.ui.panel import Panel

LONG = "word " * 1100


def panel(experiment, **more):
    return Panel("any", experiment, "A title", "", {}, Form(**{"folded": None} | more))


def refusal(experiment, **options):
    with pytest.raises(InputError) as caught:
        linlens.run(experiment, **options)
    return caught.value


@pytest.mark.parametrize(
    ("experiment", "options", "plain", "said"),
    [
        ("facts", {"dim": 1}, "dim must be at least 2", "Head dimension d must be at least 2"),
        (
            "decide",
            {"heads": 12, "kv_heads": 5},
            "heads (12) must be a multiple of kv_heads (5)",
            "Heads (12) must be a multiple of “Key-value heads” (5)",
        ),
        ("recall", {"mechanisms": "taylor", "dims": 256}, "of taylor at d", "of Linear, Taylor at d"),
        ("recall", {"filler": 4}, "does not take filler", "does not take “Filler pairs”"),
        ("compare", {"text": LONG}, "it, or turn on truncate", "it, or turn on “Cut to the context”"),
    ],
)
def test_options_and_mechanisms_get_their_labels(experiment, options, plain, said):
    error = pickle.loads(pickle.dumps(refusal(experiment, **options)))
    assert plain in str(error) and said in labelled(panel(experiment), error)


def test_advice_goes_where_the_panel_has_no_control_for_it():
    error = InputError("too long; shorten it", Advice("turn on", "truncate"))
    assert labelled(panel("compare", shown=("text",), folded=()), error) == "too long; shorten it"


def test_an_upload_is_called_the_file():
    uploading = panel("facts", uploads={"file": (".txt",)})
    assert labelled(uploading, InputError(OptionName("file"), " is too long")) == "The file is too long"


def test_users_text_stays_as_they_wrote_it():
    error = refusal("facts", dim="window_of dim elu_gated")
    assert labelled(panel("facts"), error).endswith("not 'window_of dim elu_gated'")
    assert labelled(panel("facts"), InputError("dim must be elu_gated")) == "dim must be elu_gated"


def test_the_parts_cross_a_thread():
    async def watch():
        config = EXPERIMENTS["compare"].config(text=LONG)
        return [update async for update in Host().start("compare", config, str).watch()]

    with pytest.raises(InputError) as caught:
        asyncio.run(watch())
    assert labelled(panel("compare"), caught.value).endswith("“Cut to the context”")


@pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks")
def test_the_parts_cross_a_fork(monkeypatch):
    def refuse(*_):
        raise InputError(OptionName("dim"), " is too large")

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=lambda duration: lambda call: call))
    monkeypatch.setattr(zero_gpu, "here", refuse)
    with pytest.raises(InputError) as caught:
        list(zero_gpu.zero_gpu()("facts", EXPERIMENTS["facts"].config()))
    assert labelled(panel("facts"), caught.value) == "Head dimension d is too large"
