"""Real linear and hybrid families, against the gradient of their own function with respect to its values."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import linlens
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.models.loading import load_model
from linlens.core.sequences.models.text import encode
from linlens.core.sequences.models.tokens import open_reader
from linlens.core.sequences.presets import PRESETS
from linlens.viz.figures import card, cards
from tests.tiny_models import HYBRIDS, finish, tiny_model

CPU, TEXT = torch.device("cpu"), PRESETS["fact"] + " to be" * 20  # more than one chunk
FUNCTIONS = {
    "torch_chunk_gated_delta_rule": 2,
    "chunk_kimi_delta_attention": 2,
    "mamba2_chunk_scan": 0,
}  # v's place


def first_call(model, ids, monkeypatch):
    """The family's own function, v's place among its arguments, and what layer 0 passes to it."""
    module = sys.modules[type(model.net.get_decoder()).__module__]
    (name,) = (name for name in FUNCTIONS if hasattr(module, name))
    own, calls = getattr(module, name).own, []
    with monkeypatch.context() as patch:
        patch.setattr(
            module, name, lambda *args, **options: calls.append((args, options)) or own(*args, **options)
        )
        model.net(ids, use_cache=False)
    return own, FUNCTIONS[name], *calls[0]


@pytest.mark.parametrize("family", HYBRIDS)
def test_weights_and_outputs_are_the_models_own(family, monkeypatch):
    reader = finish(open_reader(tiny_model(family)))
    tokens, model = reader.tokenize(TEXT), finish(load_model(reader, CPU))
    own, place, args, options = first_call(model, torch.tensor([tokens.ids]), monkeypatch)
    N, (H, Dv) = len(tokens.ids), args[place].shape[2:]

    def output(v):
        out = own(*args[:place], v, *args[place + 1 :], **options | ({"D": None} if "D" in options else {}))
        return (out[0] if isinstance(out, tuple) else out).transpose(1, 2)

    v = args[place].clone().requires_grad_()
    out = output(v)
    rows = [
        torch.autograd.grad(out[0, :, t, 0].sum(), v, retain_graph=True)[0][0, :, :, 0].T for t in range(N)
    ]
    layer = finish(encode(reader, tokens, CPU)).layers[0]
    assert (layer.heads, layer.v.shape[3], layer.taps) == (H, Dv, 4)
    ours, right = layer.select(range(H)).weights(layer.rule(None))[0], torch.stack(rows, 1)
    assert ((ours - right).abs().amax(2) <= 1e-4 * right.abs().amax(2)).all()
    assert (layer.output() - out).abs().max() <= 1e-4 * out.abs().max()


@pytest.mark.parametrize(
    ("family", "mechanisms", "heads"),
    [
        ("qwen3_5", ["gated_deltanet", "softmax"], 10),
        ("kimi_linear", ["kda", "softmax"], 10),
        ("nemotron_h", ["selective", "softmax"], 12),
        ("mamba2", ["selective", "selective"], 16),
        ("gemma3-windowed", ["window", "softmax"], 8),
    ],
)
def test_native_is_the_default_and_the_overview_marks_each_layers_kind(family, mechanisms, heads):
    result = linlens.run("sharpness", model=tiny_model(family), text=TEXT, layer=0, measure="induction")
    result = Result.from_json(result.to_json().encode(), "it")
    assert result.config["mechanisms"] == list(result.extra["query_weights"]) == ["native"]
    assert result.extra["learned"]["mechanism"] == mechanisms
    assert all(" · trained · " in each.provenance for each in cards(result))
    kinds = [{"softmax": "softmax", "window": "windowed"}.get(name, "linear") for name in mechanisms]
    overview = card(result, "heads")
    assert overview.chart.figure.layout.yaxis.ticktext == (f"{kinds[0]} 0", f"{kinds[1]} 1")
    assert len(overview.rows) == heads
    if kinds[0] != kinds[1]:
        best = max(row["induction"] for row in overview.rows if row["kind"] == "softmax")
        assert f" {best:.2f}" in overview.chart.takeaway and "the softmax layers" in overview.chart.takeaway


def test_olmo_doubles_beta():
    model = tiny_model("olmo_hybrid")
    assert 1 < max(linlens.run("sharpness", model=model, text=TEXT, layer=0).extra["learned"]["beta"]) <= 2


def test_every_mechanism_swaps_onto_a_hybrids_heads():
    names = ["native", "softmax", "elu", "gla", "gated_deltanet", "kda", "selective"]
    for family, own in (("qwen3_next", "gated_deltanet"), ("kimi_linear", "kda"), ("mamba2", "selective")):
        result = linlens.run("sharpness", model=tiny_model(family), text=TEXT, layer=0, mechanisms=names)
        assert [
            name for name in names[1:] if result.extra["maps"][name] == result.extra["maps"]["native"]
        ] == [own]


@pytest.mark.parametrize(
    ("family", "function"), [("olmo_hybrid", "torch_chunk_gated_delta_rule"), ("mamba2", "mamba2_chunk_scan")]
)
def test_a_layer_that_computes_something_else_is_refused(family, function, monkeypatch, tmp_path):
    folder = shutil.copytree(tiny_model(family), tmp_path / "model")
    module = sys.modules[f"transformers.models.{family}.modeling_{family}"]
    own = getattr(module, function)
    monkeypatch.setattr(
        module, function, lambda a, b, c, *rest, **options: own(a, b, 1.1 * c, *rest, **options)
    )
    with pytest.raises(InputError, match="layer 0 is not plain"):
        linlens.run("sharpness", model=str(folder), text=TEXT)


def test_threads_do_not_disturb_each_other_or_other_users_of_the_model():
    net = finish(load_model(finish(open_reader(tiny_model("qwen3_5"))), CPU)).net

    def work(i):
        if i % 3 == 0:
            return net(torch.arange(i, 90)[None], use_cache=False).logits.sum().item()
        family = "qwen3_5" if i % 2 else "nemotron_h"
        return linlens.run("sharpness", model=tiny_model(family), text=f"{i} {TEXT} {salt}", query=40).extra[
            "query_weights"
        ]

    salt = "a"
    alone = [work(i) for i in range(9)]
    salt = "b"  # later than the query, but no longer in the cache of sequences
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, range(9)))
    for i, (one, other) in enumerate(zip(alone, together, strict=True)):
        assert (other if i % 3 == 0 else other["native"]) == pytest.approx(
            one if i % 3 == 0 else one["native"], abs=1e-4
        )


@pytest.mark.parametrize(
    "first",
    [pytest.param("pass", marks=pytest.mark.thorough), "sys.modules['fla'] = None"],
    ids=["with", "without"],
)
def test_it_runs_with_and_without_fla_and_says_nothing_of_it(first):
    code = f"import linlens; print(*linlens.run('sharpness', model={tiny_model('qwen3_5')!r}).extra['maps'])"
    command = [sys.executable, "-c", f"import sys; {first}; {code}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[4], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("native\n", "")


@pytest.mark.parametrize(("experiment", "options"), [("swap", {}), ("induction", {"lengths": [8]})])
def test_a_swap_says_that_the_model_is_linear_already(experiment, options):
    with pytest.raises(InputError, match="has linear layers already"):
        linlens.run(experiment, model=tiny_model("mamba2"), **options)


@pytest.mark.parametrize("family", ["qwen3_5", "kimi_linear"])
def test_gates_so_strong_that_the_chunked_code_loses_digits_pass_the_check(family, tmp_path):
    folder = shutil.copytree(tiny_model(family), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    for name, x in weights.items():
        if name.endswith("A_log"):
            x.fill_(9)
        if name.endswith("dt_bias"):
            x.fill_(-12)
        if name.endswith(("in_proj_a.weight", "f_b_proj.weight")):
            x.mul_(100)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert finish(load_model(finish(open_reader(str(folder))), CPU)).refusal is None


def test_a_model_is_loaded_without_kernels_from_the_hub():
    assert finish(load_model(finish(open_reader(tiny_model("qwen3_5"))), CPU)).net.use_kernels is False
