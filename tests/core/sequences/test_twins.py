"""The shipped twins, their files and their tokens."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from linlens.core.runs.errors import InputError
from linlens.core.sequences.twins import (
    MODELS,
    SHIPPED,
    TOKENIZER,
    WEIGHTS,
    store,
    stretch,
    text,
    vocabulary,
)
from tests.exact import DEVICE, assert_close

every_twin = pytest.mark.parametrize("name", MODELS)
TOKENS = vocabulary.read(SHIPPED / TOKENIZER)
PROSE = stretch.prose(TOKENS, 100)  # longer than the window, and than a chunk


def twin(name):
    return store.load(name, torch.device(DEVICE))


def test_they_differ_only_in_their_attention():
    twins = [twin(name) for name in MODELS]
    assert len({json.dumps(each.recipe | {"mechanism": "", "seed": 0}) for each in twins}) == 1
    assert len({replace(each.net.shape, mechanism="") for each in twins}) == 1
    sizes = [each.parameters for each in twins]
    assert max(sizes) <= 1.03 * min(sizes) and {round(size / 1e6, 1) for size in sizes} == {2.6}
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 21e6


@every_twin
def test_decoding_equals_the_parallel_pass(name):
    net, ids = twin(name).net, torch.tensor([PROSE], device=DEVICE)
    states, steps = [None] * len(net.blocks), []
    for x in net.embed(net.started(ids[:, :-1])).split(1, 1):
        for i, block in enumerate(net.blocks):
            mixed, states[i] = block.attention(block.attention_norm(x), states[i])
            x = x + mixed + block.mlp(block.mlp_norm(x + mixed))
        steps.append(x)
    assert_close(net.logits(torch.cat(steps, 1)), net.logits(net(ids)), 1e-5)


@every_twin
def test_the_bytes_are_those_that_decoding_keeps(name):
    net, kept = twin(name).net, 0
    for block in net.blocks:
        memory = block.attention(torch.zeros(1, 100, net.shape.dim, device=DEVICE))[1].memory
        item = 4 if hasattr(memory, "S") else 2
        unread = block.attention.rule.name == "identity"  # which keeps a z, and could do without
        parts = [
            x
            for part in memory[: 1 if unread else None]
            for x in (part if isinstance(part, tuple) else [part])
        ]
        kept += item * sum(x.numel() for x in parts if torch.is_tensor(x))
    assert net.bytes_kept(100) == kept


@every_twin
def test_the_drawn_weights_times_v_give_each_layers_output(name):
    found, ids = twin(name), torch.tensor([PROSE], device=DEVICE)
    x = found.net.embed(found.net.started(ids))
    for layer, block in zip(text.layers(found, ids), found.net.blocks, strict=True):
        heads = (layer.select(range(h, h + 1)) for h in range(layer.heads))
        o = torch.cat([head.weights(head.rule(None)) @ head.v for head in heads], 1).transpose(1, 2)
        o = torch.nn.functional.rms_norm(o, o.shape[-1:], block.attention.norm, 1e-6)
        opened = torch.nn.functional.silu(block.attention.norm_gate(normed := block.attention_norm(x)))
        assert_close(block.attention.out(o.flatten(2) * opened), block.attention(normed)[0], 1e-5)
        x = block(x)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.sets(st.tuples(*[st.integers(0, 4)] * 2)))
def test_a_repeated_token_ends_a_rare_pair_that_came_before(ids, common):
    pairs = list(zip(ids, ids[1:], strict=False))  # noqa: RUF007
    wanted = [False] + [pair in pairs[:t] and pair not in common for t, pair in enumerate(pairs)]
    numbers = np.array(sorted(vocabulary.pairs(np.array(pair))[0] for pair in common), np.int32)
    assert vocabulary.repeated(np.array(ids), numbers).tolist() == wanted


def test_the_prose_fills_the_context_without_repeating():
    sentences = TOKENS.decode(stretch.prose(TOKENS, 10**6)).split(".")
    assert len(stretch.prose(TOKENS, 10**6)) >= 1024 and len(set(sentences)) == len(sentences)


@pytest.fixture
def folder(tmp_path):
    shutil.copy(SHIPPED / "elu.safetensors", tmp_path / WEIGHTS)
    shutil.copy(SHIPPED / TOKENIZER, tmp_path)
    return tmp_path


def test_stored_weights_are_within_half_a_step_of_int8(folder):
    original = twin("twins/hybrid")
    net = type(original.net)(original.net.shape)
    store.write(folder / WEIGHTS, net, original.common, {"recipe": original.recipe})
    for name, x in store.load(str(folder), torch.device("cpu")).net.state_dict().items():
        true = net.state_dict()[name]
        assert ((x - true).abs() <= true.abs().amax(-1, keepdim=True) / 253).all(), name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda about, tensors: about.update(format=store.FORMAT + 1), "newer linlens"),
        (lambda about, tensors: about["shape"].update(mechanism="mine"), "load it with --plugin"),
        (lambda about, tensors: about["shape"].update(vocabulary=9), "not the one that it was trained with"),
        (lambda about, tensors: about.pop("shape"), "damaged"),
        (lambda about, tensors: tensors.pop("norm.weight"), "damaged"),
    ],
)
def test_a_spoilt_folder_is_refused_with_the_cause(folder, change, cause):
    about, tensors = store.read_about(folder / WEIGHTS), load_file(SHIPPED / "elu.safetensors")
    change(about, tensors)
    store.write_tensors(
        folder / WEIGHTS, tensors, {name: about[name] for name in about.keys() - {"checksum"}}
    )
    with pytest.raises(InputError, match=cause):
        twin(str(folder))


def test_a_file_that_is_not_safetensors_is_never_unpickled(folder):
    torch.save({}, folder / WEIGHTS)
    with pytest.raises(InputError, match="is not a twin"):
        twin(str(folder))


def zeroed(path, place):
    data = bytearray(path.read_bytes())
    start = int(place * (len(data) - 2**16))
    data[start : start + 2**16] = bytes(2**16)
    path.write_bytes(data)


@pytest.fixture(params=["with a checksum", "without"])
def any_folder(request, folder):
    if request.param == "without":
        about, tensors = store.read_about(folder / WEIGHTS), load_file(SHIPPED / "elu.safetensors")
        del about["checksum"]
        save_file(tensors, folder / WEIGHTS, {"linlens.twin": json.dumps(about)})
    return folder


@pytest.mark.parametrize("place", [0, 0.01, 0.03, 0.4, 1])
def test_zeros_anywhere_in_the_file_are_refused_as_damage(any_folder, place):
    zeroed(any_folder / WEIGHTS, place)
    with pytest.raises(InputError, match="damaged"):
        twin(str(any_folder))


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: tensors.pop("embed.weight.scale"),
        lambda tensors: tensors["norm.weight"].fill_(torch.nan),
        lambda tensors: tensors["embed.weight.scale"][5].fill_(torch.inf),
    ],
)
def test_a_lost_scale_and_nan_are_refused_as_damage(any_folder, change):
    about, tensors = store.read_about(any_folder / WEIGHTS), load_file(any_folder / WEIGHTS)
    tensors = {name: x.clone() for name, x in tensors.items()}
    change(tensors)
    save_file(tensors, any_folder / WEIGHTS, {"linlens.twin": json.dumps(about)})
    with pytest.raises(InputError, match="damaged"):
        twin(str(any_folder))


def test_one_changed_bit_is_refused_where_there_is_a_checksum(folder):
    data = bytearray((folder / WEIGHTS).read_bytes())
    data[-9] ^= 1
    (folder / WEIGHTS).write_bytes(data)
    with pytest.raises(InputError, match="do not match its checksum"):
        twin(str(folder))
