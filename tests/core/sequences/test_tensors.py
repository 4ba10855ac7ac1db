"""Uploaded q, k and v: the containers, the layouts, and everything that is refused."""

import contextlib
import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save, save_file

import linlens
from linlens.core.experiments import run
from linlens.core.runs.errors import InputError
from linlens.core.sequences.arrays import read_arrays
from linlens.core.sequences.tensors import arrange
from linlens.viz.figures import card

Q, K, V = torch.randn(3, 1, 2, 12, 8, generator=torch.Generator().manual_seed(0)).bfloat16().float()


def npz(writer=np.savez, **changes):
    file = io.BytesIO()
    writer(file, **{"q": Q.numpy(), "k": K.numpy(), "v": V.numpy(), **changes})
    return file.getvalue()


def archive(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, data in members.items():
            zipped.writestr(f"{name}.npy", data)
    return file.getvalue()


def written(writer, *values):
    file = io.BytesIO()
    writer(file, *values)
    return file.getvalue()


def header_only(shape):
    return written(
        np.lib.format.write_array_header_1_0, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )


def with_value(value):
    q = Q.numpy().copy()
    q[0, 1, 3, 2] = value
    return q


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.npz", npz()),
        ("a.NPZ", npz(np.savez_compressed, note=np.array("unused"))),
        ("no-suffix", npz(q=np.asfortranarray(Q.numpy()), k=K.numpy().astype(">f8"))),
        ("a.safetensors", save({"Query": Q.bfloat16(), "key": K.double(), "values": V.clone()})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_container_gives_the_softmax_of_its_tensors(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    result = run("sharpness", file=str(tmp_path / name), head=1)
    expected = (K[0, 1] @ Q[0, 1, -1] / 8**0.5).softmax(-1)
    assert result.extra["query_weights"]["softmax"] == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_file_saved_again_is_read_again(tmp_path):
    path = tmp_path / "a.safetensors"
    for N in (12, 5):
        save_file({name: x[:, :, :N].contiguous() for name, x in zip("qkv", (Q, K, V), strict=True)}, path)
        assert len(run("sharpness", file=str(path)).extra["tokens"]) == N


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "corrupt"),
        (lambda: npz()[:-40], "corrupt"),
        (lambda: save({"q": Q.clone(), "k": K.clone(), "v": V.clone()})[:-4], "corrupt"),
        (lambda: pickle.dumps({"q": 1}), "pickled"),
        (lambda: written(lambda file: torch.save({"q": Q}, file)), "pickled"),
        (lambda: npz(q=np.array([{}], dtype=object)), "pickled"),
        (lambda: written(np.save, Q.numpy()), "one array"),
        (lambda: written(np.savez, Q.numpy()), "named q; it holds 'arr_0'"),
        (lambda: npz(q=with_value(np.nan)), r"q in a\.npz holds NaN, first at \[0, 1, 3, 2\]"),
        (lambda: npz(k=with_value(-np.inf)), "k in a.npz holds infinity"),
        (lambda: npz(v=with_value(1e30)), "within ±65,504"),
        (lambda: npz(q=Q.numpy() * 1j), "real numbers"),
        (lambda: npz(q=np.zeros((0, 8))), "empty"),
        (lambda: archive(q=bytes(257 * 2**20)), "unpack to 257 MiB, past the limit of 256 MiB"),
        (lambda: archive(**dict.fromkeys("qkv", header_only((2**20, 2**20)))), "past the limit"),
        (lambda: npz(k=K.numpy()[:, :, :5]), r"mismatched shapes: q is \[1, 2, 12, 8\], k is \[1, 2, 5, 8\]"),
        (lambda: npz(v=V.numpy()[0]), "shapes must all be"),
    ],
)
def test_a_bad_upload_names_its_cause(tmp_path, make, cause):
    (tmp_path / "a.npz").write_bytes(make())
    with pytest.raises(InputError, match=cause):
        run("sharpness", file=str(tmp_path / "a.npz"))


@given(
    st.sampled_from(
        [npz(), npz(np.savez_compressed), save({"q": Q.clone(), "k": K.clone(), "v": V.clone()})]
    ),
    st.data(),
)
def test_a_damaged_byte_is_read_or_refused_but_never_a_crash(tmp_path_factory, whole, data):
    damaged = bytearray(whole)
    damaged[data.draw(st.integers(-200, 200))] = data.draw(st.integers(0, 255))
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(damaged)
    with contextlib.suppress(InputError):
        assert all(x.isfinite().all() for x in read_arrays(path).values())


@pytest.mark.parametrize(
    ("change", "layout"),
    [
        (lambda x: x, "auto"),
        (lambda x: x[0], "auto"),
        (lambda x: x[0], "hnd"),
        (lambda x: x.transpose(1, 2), "bnhd"),
        (lambda x: x[0].transpose(0, 1), "nhd"),
    ],
)
def test_layouts(change, layout):
    assert all(map(torch.equal, arrange([change(x) for x in (Q, K, V)], layout), (Q, K, V)))


@pytest.mark.parametrize("shape", [(12, 2, 8), (6, 12, 8), (1, 12, 2, 8), (1, 8, 8, 8), (1, 12, 1, 8)])
def test_an_ambiguous_layout_is_not_guessed(shape):
    with pytest.raises(InputError, match=r"ambiguous: set layout to b?hnd"):
        arrange([torch.zeros(shape)] * 3, "auto")


def test_one_head_shared_keys_and_another_value_width(tmp_path):
    assert arrange([Q[0, 0]] * 3, "auto")[0].shape == (1, 1, 12, 8)
    (tmp_path / "a.npz").write_bytes(npz(k=K[:, :1].numpy(), v=V[:, :1, :, :3].numpy()))
    result = run("sharpness", file=str(tmp_path / "a.npz"), head=1)
    expected = (K[0, 0] @ Q[0, 1, -1] / 8**0.5).softmax(-1)
    assert result.extra["query_weights"]["softmax"] == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.parametrize("layout", ["bhnd", "bnhd"])
@pytest.mark.parametrize(
    ("name", "gate"), [("gated_deltanet", (2, 2, 9)), ("kda", (2, 2, 9, 4)), ("kda", (2, 2, 9))]
)
def test_a_files_beta_and_log_gate_are_used(tmp_path, layout, name, gate):
    source = torch.Generator().manual_seed(0)
    x = dict(zip("qkv", torch.randn(3, 2, 2, 9, 4, generator=source), strict=True))
    x |= {"beta": torch.rand(2, 2, 9, generator=source), "log_gate": -torch.rand(gate, generator=source)}
    x["log_gate"][:, :, 2] = -torch.inf
    np.savez(
        tmp_path / "f.npz",
        **{key: (t.transpose(1, 2) if layout == "bnhd" else t).numpy() for key, t in x.items()},
    )
    result = run("sharpness", file=str(tmp_path / "f.npz"), layout=layout, mechanisms=name, layer=1, head=1)
    w = linlens.delta_attention(**x | {"v": torch.eye(9).expand(2, 2, 9, 9)})[0][1, 1, -1]
    assert result.extra["query_weights"][name] == pytest.approx((w / w.abs().sum()).tolist(), abs=1e-5)
    drawn = card(result)
    assert "The file's log_gate is used by" in drawn.chart.note and "β from the file" in drawn.provenance


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"beta": np.ones(5)}, r"beta must be \[9\]"),
        ({"beta": np.full(9, 3.0)}, "from 0 to 2"),
        ({"log_gate": np.full(9, 0.9)}, "is a logarithm"),
        ({"log_gate": -np.ones((9, 4))}, "which selective cannot take"),
    ],
)
def test_gates_that_do_not_fit_are_refused(tmp_path, more, cause):
    np.savez(tmp_path / "f.npz", **dict.fromkeys("qkv", np.ones((9, 4))), **more)
    with pytest.raises(InputError, match=cause):
        run("sharpness", file=str(tmp_path / "f.npz"), mechanisms="selective")
