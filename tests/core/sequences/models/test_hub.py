"""Downloads, against a stand-in for the Hub on this machine."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from tokenizers import Tokenizer

from linlens.core.experiments import run
from linlens.core.runs.errors import InputError
from linlens.core.sequences.models.hub import find_model
from tests.tiny_models import tiny_model


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = Path(tiny_model()) / self.path.rpartition("/")[2]
        found = self.path.startswith("/ours/") and file.is_file()
        data = file.read_bytes() if found else b""
        self.send_response(200 if found else 403 if self.path.startswith("/Qwen/") else 404)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    def point(port):
        template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return point


@pytest.fixture
def hub(point_at):
    tiny_model()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(server.server_port)
        yield
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound but not listening, so it refuses connections
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_download_shows_progress_and_then_needs_no_network(hub, point_at, closed_port):
    seen = []
    files = find_model("ours/tiny", seen.append)
    files.fetch("tokenizer.json", seen.append)
    files.fetch_weights(seen.append)
    assert seen[-1].message.startswith("Downloading ours/tiny") and seen[-1].fraction == 1
    point_at(closed_port)
    assert run("sharpness", text="to be", model="ours/tiny").extra["tokens"] == ["to", " be"]


@pytest.mark.parametrize("name", ["theirs/absent", "/no/such/folder", "not a name", "x" * 900])
def test_an_unknown_model_is_named(hub, name):
    with pytest.raises(InputError, match=f"unknown model '{name[:20]}"):
        run("sharpness", model=name)


def test_with_no_network_the_message_says_what_is_missing_and_the_rest_works(point_at, closed_port):
    point_at(closed_port)
    with pytest.raises(InputError, match=r"ours/other is not on this machine.*check the network"):
        run("sharpness", text="hello", model="ours/other")
    assert run("sharpness").extra["view"]["kind"] == "needle"


def test_a_cached_model_with_only_the_older_tokenizer_files_loads_offline(hub, point_at, closed_port):
    files = find_model("ours/older", print)
    files.fetch_weights(lambda progress: None)
    Tokenizer.from_file(f"{tiny_model()}/tokenizer.json").model.save(str(files.folder))
    point_at(closed_port)
    assert run("sharpness", text="to be", model="ours/older").extra["tokens"] == ["to", " be"]


def test_a_cancel_ends_a_download_which_therefore_avoids_xet(hub):
    def cancel(progress):
        assert constants.HF_HUB_DISABLE_XET
        raise KeyboardInterrupt

    before, files = constants.HF_HUB_DISABLE_XET, find_model("ours/tiny", print)
    with pytest.raises(KeyboardInterrupt):
        files.fetch_weights(cancel)
    assert before == constants.HF_HUB_DISABLE_XET and not (files.folder / "model.safetensors").exists()


def test_a_model_that_the_hub_refuses_is_not_called_unknown(hub):
    with pytest.raises(InputError, match=r"Qwen/Qwen3.5-0.8B is not on this machine.*it answers 403"):
        run("sharpness", model="Qwen/Qwen3.5-0.8B")


@pytest.mark.parametrize("lacking", ["memory", "disk"])
def test_a_model_that_cannot_be_held_is_refused_before_its_weights_are_downloaded(hub, monkeypatch, lacking):
    files = find_model("ours/huge", print)
    if lacking == "memory":
        monkeypatch.setattr("linlens.core.sequences.models.hub.available_bytes", lambda: 2**10)
    else:
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**10))
    with pytest.raises(InputError, match=r"ours/huge would (take .* in fp32|download).* only 1 KiB"):
        files.fetch_weights(print)
    assert not (files.folder / "model.safetensors").exists()


def test_weights_in_half_precision_count_twice(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"text_config": {"dtype": "bfloat16"}}')
    (tmp_path / "model.safetensors.index.json").write_text(
        '{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}'
    )
    for shard in "12":
        (tmp_path / f"{shard}.safetensors").write_bytes(bytes(2**10))
    monkeypatch.setattr("linlens.core.sequences.models.hub.available_bytes", lambda: 3 * 2**10)
    with pytest.raises(InputError, match="would take 4 KiB"):
        find_model(str(tmp_path), print).fetch_weights(print)
