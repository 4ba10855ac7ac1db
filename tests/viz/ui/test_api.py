import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

import linlens
from linlens.core.experiments import EXPERIMENTS
from linlens.core.runs.errors import InputError
from linlens.viz.ui.remote import Remote
from tests.viz.ui.driver import Server, free_port

OTHER = linlens.Result("facts", {}, {}, []).to_json()


@pytest.fixture(scope="module")
def client(server):
    connected = Client(server.url, verbose=False, analytics_enabled=False)
    yield connected
    connected.close()


def test_each_experiment_is_a_named_endpoint_without_its_local_options(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    slow = {"sweep", "pretrain", "evaluate"}
    assert not {f"/{name}" for name in slow} & endpoints.keys()
    for name in EXPERIMENTS.keys() - slow:
        public = [key for key, option in EXPERIMENTS[name].config.options().items() if not option.local]
        assert [each["parameter_name"] for each in endpoints[f"/{name}"]["parameters"]] == public


def test_a_visitor_cannot_start_a_sweep(client):
    refusal = client.predict("sweep", {}, {}, api_name="/stream")
    assert refusal == {"error": "a server does not run sweep; use the command line: linlens sweep"}


def test_the_api_gives_the_rows_that_the_library_does(client):
    options = {"dims": [16], "pairs": [4, 64], "seed": 7, "device": "cpu"}
    assert client.predict(api_name="/recall", **options)["rows"] == linlens.run("recall", **options).rows


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sharpness", {"length": 10**9}, "length must be at most 4,096"),
        ("recall", {"mechanisms": ["mamba"]}, "mechanisms must be one of"),
        ("swap", {"model": "tests"}, "model must be one of this server's"),
        ("sharpness", {"text": "hello", "model": "someone/else"}, "model must be one of this server's"),
    ],
)
def test_limits_hold_on_the_server(client, name, options, message):
    with pytest.raises(AppError, match=message):
        client.predict(api_name=f"/{name}", **options)


def test_a_visitor_cannot_name_a_path_on_the_host(client, tmp_path):
    (tmp_path / "facts.txt").write_text("secret: word\nother: thing\n")
    answer = client.predict("facts", {"file": str(tmp_path / "facts.txt")}, {}, api_name="/stream")
    assert "file cannot be set through a link or the API" in answer["error"]
    upload = {"save": {"name": "w.safetensors", "data": base64.b64encode(b"x").decode()}}
    assert client.predict("train", {}, upload, api_name="/stream") == {"error": "train takes no such upload"}


def test_visitors_at_once_each_get_their_own_result(server):
    def visit(number):
        # A client each: one shared by threads cancels a call that is sent just as its stream closes.
        with closing(Client(server.url, verbose=False, analytics_enabled=False)) as own:
            return own.predict(api_name="/facts", text=f"visitor {number}: word {number}\nsky: blue")

    with ThreadPoolExecutor(6) as pool:
        for number, result in enumerate(pool.map(visit, range(6))):
            assert [n for n in range(6) if f"visitor {n}" in str(result)] == [number]


def test_it_listens_on_localhost_and_sends_no_analytics(server):
    listening = [
        c.laddr.ip for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    assert httpx.get(f"{server.url}config").json()["analytics_enabled"] is False


@pytest.mark.parametrize(
    ("path", "message"),
    [("embed/nothing/pairs", "there is no recording 'nothing'"), ("embed/recall_pairs/x", "it has pairs")],
)
def test_a_wrong_embed_address_says_what_there_is(server, path, message):
    response = httpx.get(server.url + path)
    assert response.status_code == 400 and message in response.text


@pytest.mark.parametrize(
    "values",
    [[["recall"], {}, {}], ["recall", "dims", {}], ["recall", {}, 7], ["facts", {}, {"file": 1}]],
)
def test_a_malformed_call_gets_a_message(server, values):
    started = httpx.post(f"{server.url}gradio_api/call/stream", json={"data": values}).json()
    events = httpx.get(f"{server.url}gradio_api/call/stream/{started['event_id']}", timeout=60).text
    assert list(json.loads(events.rpartition("data: ")[2])[0]) == ["error"]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    "reply",
    [
        7,
        {},
        {"message": 1},
        {"message": "", "fraction": "1", "result": None},
        {"message": "", "fraction": None, "result": "{"},
        {"message": "", "fraction": 0.5, "result": OTHER},
    ],
    ids=range(6),
)
def test_a_malformed_reply_from_a_remote_gets_a_message(reply):
    job = SimpleNamespace(done=lambda: False, outputs=lambda: [reply])
    with pytest.raises(InputError, match=r"not a linlens reply|not valid JSON|another experiment"):
        list(Remote("http://remote")._listen(job, "recall"))


def test_a_remote_runs_an_upload(server, tmp_path):
    (tmp_path / "facts.txt").write_text("sun: hot\nice: cold\n")
    config = EXPERIMENTS["facts"].config.parse({"file": str(tmp_path / "facts.txt")})
    results = [step for step in Remote(server.url)("facts", config) if isinstance(step, linlens.Result)]
    assert results[-1].config["file"] == "facts.txt" and {row["key"] for row in results[-1].rows} == {
        "sun",
        "ice",
    }


def test_uploads_are_removed_when_the_server_is_stopped():
    with Server() as server:
        sent = httpx.post(
            f"{server.url}gradio_api/upload", files={"files": ("a.txt", b"a: b")}, trust_env=False
        )
        upload = Path(sent.json()[0])
        assert upload.exists()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0 and not upload.exists()


def test_a_remote_that_is_gone_is_said_to_be():
    with pytest.raises(InputError, match="asleep, busy or gone"):
        Remote(f"http://127.0.0.1:{free_port()}")._connect()
    with pytest.raises(InputError, match="the connection ended"):
        list(Remote("http://remote")._listen(SimpleNamespace(done=lambda: True, outputs=list), "recall"))


def test_a_remotes_address_is_not_reported_to_anyone(server, monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
    monkeypatch.setattr(Client, "_telemetry_thread", lambda self: None)
    connected = Remote(server.url)._connect()
    connected.close()
    assert not connected.analytics_enabled
