"""Our view of a model against the model's own eager attention, and the models that are refused."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from linlens.core.experiments import run
from linlens.core.experiments.model_options import MODELS, ModelConfig
from linlens.core.experiments.swap.swapping import Swap, untrained
from linlens.core.mechanisms.table import SOFTMAX
from linlens.core.runs.errors import InputError
from linlens.core.runs.progress import Progress
from linlens.core.sequences.heads import named_heads
from linlens.core.sequences.models.loading import load_model
from linlens.core.sequences.models.text import encode
from linlens.core.sequences.models.tokens import open_reader
from linlens.core.sequences.presets import PRESETS
from tests.tiny_models import finish, tiny_model

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "name",
    [
        "gpt2",
        "gpt2-scaled-by-layer",
        "llama",
        "gemma3",
        *(pytest.param(name, marks=pytest.mark.model) for name in MODELS),
    ],
)
def test_our_softmax_is_the_models_own(name):
    reader = finish(open_reader(name if name in MODELS else tiny_model(name)))
    tokens, model = reader.tokenize(PRESETS["fact"]), finish(load_model(reader, CPU))
    ids = torch.tensor([tokens.ids])
    eager = AutoModelForCausalLM.from_pretrained(
        reader.files.folder, attn_implementation="eager", dtype=torch.float32
    )
    with torch.no_grad():
        own = eager(ids, output_attentions=True)

    sequence = finish(encode(reader, tokens, CPU))
    for layer, weights in enumerate(own.attentions):
        heads = sequence.layers[layer].select(range(model.heads))
        assert (heads.weights(SOFTMAX) - weights).abs().max() <= 1e-5
    assert len(own.attentions) == len(sequence.layers)

    for spec in ("all", "1.1, 0.3"):
        swap = Swap(named_heads(spec, model.layers, model.heads), untrained("softmax", ModelConfig()))
        assert (finish(model.logits(ids, swap, Progress(""))) - own.logits).abs().max() <= 1e-3


def test_threads_that_share_a_model_do_not_see_each_others_swaps():
    def loss(heads):
        return run("swap", model=tiny_model("llama"), heads=heads, mechanisms="elu").rows

    specs = ["0", "1", "0.1", "all"] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(loss, specs))
    assert together == [loss(spec) for spec in specs]
    assert together[0] != together[1]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def refused(model, cause):
    with pytest.raises(InputError, match=cause):
        run("sharpness", text="to be or not to be", model=str(model))


def test_pickled_weights_are_never_loaded(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    refused(folder, "pickled ones are never loaded")


def test_a_models_own_code_is_never_run(folder):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    refused(folder, "remote code is never run")
    assert not (folder / "ran").exists()


def test_missing_weights_are_not_made_up(folder):
    weights = {
        name: x.clone()
        for name, x in load_file(folder / "model.safetensors").items()
        if "h.1.mlp" not in name
    }
    save_file(weights, folder / "model.safetensors")
    refused(folder, r"lacks transformer\.h\.1\.mlp")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("config.json", "not valid JSON"),
        ("tokenizer.json", "cannot read the tokenizer"),
        ("model.safetensors", "cannot load"),
    ],
)
def test_a_damaged_file_is_refused(folder, file, cause):
    (folder / file).write_text("damaged")
    refused(folder, cause)


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        ("llama4-chunked", "chunks shorter"),
        *((family, f"{family} does not hand over.*known for qwen3_next") for family in ("mamba", "bamba")),
        *((family, "does not hand over|adds a bias") for family in ("gpt_neo", "mpt", "falcon-alibi")),
        *((family, "is not supported") for family in ("diffllama", "inkling", "doge")),
        ("bert", "not causal"),
    ],
)
def test_attention_that_is_not_plain_causal_softmax_is_refused(family, cause):
    refused(tiny_model(family), cause)


def test_chunks_longer_than_the_probe_refuse_only_the_texts_that_reach_them():
    assert run("sharpness", text="to be or not to be", model=tiny_model("llama4-long-chunks")).rows
    with pytest.raises(InputError, match="shorter than this text"):
        run("sharpness", text=" to be" * 60, model=tiny_model("llama4-long-chunks"))


@pytest.mark.parametrize(
    "family",
    ["mistral-windowed", "mistral-long-window", "qwen2_moe", "phimoe", "gemma3-windowed", "deepseek_v3"],
)
def test_windowed_and_latent_layers_have_the_models_own_weights(family):
    reader = finish(open_reader(tiny_model(family)))
    tokens = reader.tokenize(PRESETS["fact"] + " to be" * 40)
    eager = AutoModelForCausalLM.from_pretrained(tiny_model(family), attn_implementation="eager")
    own = eager(torch.tensor([tokens.ids]), output_attentions=True).attentions
    for layer, weights in zip(finish(encode(reader, tokens, CPU)).layers, own, strict=True):
        assert (layer.select(range(4)).weights(layer.rule(None)) - weights).abs().max() <= 1e-5


def test_a_window_that_holds_the_text_is_softmax_and_a_shorter_one_is_not_swapped():
    model = tiny_model("mistral-long-window")
    assert run("sharpness", text="to be or not to be", model=model).config["mechanisms"] == ["softmax", "elu"]
    assert run("swap", text="to be or not to be", model=model, heads="0").rows
    assert run("sharpness", text=" to be" * 60, model=model).extra["learned"]["window"] == 100
    with pytest.raises(InputError, match="sliding window shorter than this text"):
        run("swap", text=" to be" * 60, model=model, heads="0")
