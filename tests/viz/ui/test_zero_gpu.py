"""The ZeroGPU path: the real `spaces` package, talking to a local stand-in for its scheduler."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from linlens.core.experiments import EXPERIMENTS
from linlens.viz.ui.zero_gpu import zero_gpu
from tests.viz.ui.driver import Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU forks and reads /proc")
GRANT = {"idle": False, "nvidiaIndex": 0, "nvidiaUUID": "stand-in", "allowToken": "granted"}


class Scheduler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.calls.append((url.path, query))
        spent = query.get("token") == "spent"
        self.send_response(429 if spent else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"left": 3, "wait": 600} if spent else GRANT).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def space():
    scheduler = ThreadingHTTPServer(("127.0.0.1", 0), Scheduler)
    scheduler.calls = []
    threading.Thread(target=scheduler.serve_forever, daemon=True).start()
    env = {
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{scheduler.server_port}",
    }
    with Server(script="tests/viz/ui/zero_gpu_app.py", env=env) as server:
        assert [path for path, _ in scheduler.calls] == ["/startup-report"]
        server.calls = scheduler.calls
        yield server
    scheduler.shutdown()


def predict(space, name, token="visitor", **options):
    space.calls.clear()
    client = Client(space.url, verbose=False, analytics_enabled=False, headers={"X-IP-Token": token})
    try:
        return client.predict(api_name=f"/{name}", **options)
    finally:
        client.close()


TIMING = {"modes": ["prefill"], "lengths": [64]}


@pytest.mark.parametrize(
    ("name", "options"), [("throughput", TIMING), ("agreement", {"length": 8, "interpret": False})]
)
def test_a_gpu_run_is_a_forked_call_that_asks_for_its_own_duration(space, name, options):
    result = predict(space, name, **options)
    assert result["experiment"] == name and result["rows"]
    assert "H200" not in result["provenance"]["device"]  # the name that spaces fakes outside a run
    assert [path for path, _ in space.calls] == ["/schedule", "/allow", "/release"]
    assert space.calls[0][1]["token"] == "visitor"
    seconds = EXPERIMENTS[name].declaration.gpu_seconds
    assert seconds <= int(space.calls[0][1]["durationSeconds"]) <= 1.5 * seconds + 1 <= 61
    assert int(space.calls[1][1]["pid"]) != space.process.pid


def test_a_refusal_inside_a_fork_keeps_its_message(space):
    with pytest.raises(AppError, match="finds no CUDA GPU"):
        predict(space, "sharpness", device="cuda")


def test_bad_options_small_runs_and_cpu_runs_spend_no_quota(space):
    with pytest.raises(AppError, match="length must be at least"):
        predict(space, "sharpness", length=0)
    assert space.calls == []
    tiny = {"pairs": 2, "length": 8, "steps": 2}
    for name, options in [
        ("recall", {"dims": [16], "pairs": [4]}),
        ("train", tiny),
        ("throughput", TIMING | {"device": "cpu"}),
    ]:
        assert predict(space, name, **options)["provenance"]["device"].startswith("CPU")
        assert space.calls == []
    assert "autograd ran in the server" not in space.log.read_text()


def test_a_spent_quota_is_reported_and_the_space_serves_on(space):
    with pytest.raises(AppError, match="quota"):
        predict(space, "throughput", token="spent", **TIMING)
    assert predict(space, "facts")["rows"]
    assert "autograd ran in the server" not in space.log.read_text()


def test_thirty_visitors_at_once_are_all_served(space):
    client = Client(space.url, verbose=False, analytics_enabled=False, max_workers=30)
    jobs = [client.submit(api_name="/recall", dims=[4], pairs=[2], reads=16, seed=i) for i in range(30)]
    assert [job.result()["config"]["seed"] for job in jobs] == list(range(30))
    client.close()


def test_a_model_is_fetched_before_the_gpu_is_asked_for(monkeypatch):
    events = []
    gpu = SimpleNamespace(GPU=lambda duration: lambda call: lambda *_: events.append("gpu") or ())
    monkeypatch.setitem(sys.modules, "spaces", gpu)
    monkeypatch.setattr(
        "linlens.core.sequences.models.tokens.download", lambda name: events.append(name) or ()
    )
    list(zero_gpu()("induction", EXPERIMENTS["induction"].config(model="ours/tiny")))
    assert events == ["ours/tiny", "gpu"]
