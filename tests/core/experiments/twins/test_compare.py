import math
import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
import torch

import linlens
from linlens.core.experiments.compare.config import PRESETS
from linlens.core.experiments.compare.question import ask
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.core.sequences.labels import added_text
from linlens.core.sequences.twins import TWINS, store
from linlens.core.sequences.twins.stretch import prose
from linlens.core.sequences.twins.text import tokenize
from linlens.viz.figures import card, cards

ROOT = Path(__file__).resolve().parents[4]


def chances(result):
    return {row["mechanism"]: row["probability"] for row in result.extra["twins"]}


def test_each_loss_is_that_of_the_tokens_before_it_alone():
    result, twin = (
        linlens.run("compare", mechanisms="hybrid"),
        store.load("twins/hybrid", torch.device("cpu")),
    )
    ids, view = twin.tokenizer.encode(PRESETS["A name"]).ids, result.extra["view"]
    assert "".join(result.extra["tokens"][view["chosen"] :]) == " Mabel"
    for t in (0, 7, view["chosen"]):
        x = twin.net.embed(twin.net.started(torch.tensor([ids[:t]], dtype=torch.int64)))
        for block in twin.net.blocks:
            x = block(x)
        wanted = -twin.net.logits(x)[0, -1].log_softmax(0)[ids[t]].item()
        assert result.rows[t]["loss"] == pytest.approx(wanted, abs=2e-4)
    (row,), word = result.extra["twins"], sum(row["loss"] for row in result.rows[view["chosen"] :])
    assert (row["first_token"], row["probability"]) == pytest.approx(
        [math.exp(-wanted), math.exp(-word)], rel=1e-3
    )


def test_prose_takes_the_fact_out_of_the_windows_reach_and_grows_only_a_cache():
    near, far = (linlens.run("compare", distance=n) for n in (0, 400))
    assert far.rows == near.rows
    added = far.extra["view"]["added"]
    assert 360 < added <= 400 and far.extra["view"]["distance"] == near.extra["view"]["distance"] + added
    assert chances(far)["window"] < 0.02 and chances(far)["softmax"] > chances(near)["softmax"] / 2
    pairs = zip(near.extra["twins"], far.extra["twins"], strict=True)
    grown = {a["mechanism"]: b["bytes"] - a["bytes"] for a, b in pairs}
    assert grown["softmax"] == 4 * grown["hybrid"] == added * 4 * 2 * 192 * 2 and grown["elu"] == 0


@pytest.mark.parametrize(
    "text",
    [
        *PRESETS.values(),
        "a",
        "?",
        "记得我。记得我",
        "Привет, мир",
        "🦉 🦉",
        "<b>$x$ %{y}</b> <b>",
        "a\0b\r\nc",
    ],
)
def test_any_text_gives_a_result_that_saves_and_draws(text):
    result = Result.from_json(linlens.run("compare", text=text, distance=32).to_json().encode(), "it")
    assert set(chances(result)) == set(TWINS) and all(0 <= p <= 1 for p in chances(result).values())
    drawn = cards(result)
    assert [card.name for card in drawn] == ["remembers", "distance", "loss", "cost"]
    assert all("2.6 M-parameter models · trained" in card.provenance for card in drawn)
    assert "<b>" not in drawn[2].chart.html


def test_a_long_text_is_refused_or_cut_and_prose_never_passes_the_context():
    text = "the owl " * 600
    with pytest.raises(InputError, match=r"past the twins' limit of 1,024; shorten it"):
        linlens.run("compare", text=text)
    result = linlens.run("compare", text=text, truncate=True, mechanisms="elu", distance=500)
    assert len(result.rows) == 1024 and result.extra["view"]["added"] == 0
    assert "the first 1,024 of" in cards(result)[0].chart.note


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"text": " \n"}, "the text is empty"),
        ({"token": 500}, "token must be from 0 to"),
        ({"shade": "owl"}, "shade must be one of"),
        ({"mechanisms": "kda"}, "mechanisms"),
        ({"own": ["no such folder"]}, "is not a twin"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        linlens.run("compare", **options)


@pytest.mark.gpu
def test_on_a_gpu_it_runs_the_kernels_and_agrees_with_the_cpu():
    gpu, cpu = (linlens.run("compare", distance=200, device=device) for device in ("cuda", "cpu"))
    assert "triton" in gpu.provenance["backend"]
    assert [row["loss"] for row in gpu.rows] == pytest.approx([row["loss"] for row in cpu.rows], abs=1e-3)


_OFFLINE = """
import socket, sys
def refuse(*arguments): raise SystemExit("it reached for the network")
socket.socket.connect = socket.getaddrinfo = refuse
import linlens.cli
assert linlens.__file__.startswith(sys.argv[1]), linlens.__file__
sys.exit(linlens.cli.main(["compare", "--distance", "50", "--out", "r.json"]))
"""


@pytest.mark.model  # building the wheel downloads setuptools
def test_a_wheel_runs_it_outside_the_checkout_with_no_network(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "tests"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", site, source], check=True
    )
    shutil.rmtree(source)
    # -S leaves out the .pth file that points to the checkout.
    paths = [str(site), *(path for path in sys.path if path.endswith("-packages"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HF_HOME": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-S", "-c", _OFFLINE, site], cwd=tmp_path, env=environment, check=True)
    assert chances(Result.load(tmp_path / "r.json")) == pytest.approx(
        chances(linlens.run("compare", distance=50)), rel=2e-3
    )


@pytest.mark.parametrize(
    ("text", "word", "seen"),
    [
        ("His dog was named Milo. He called the dog named Max", "Max", False),
        ("Her name was Kate. His name was Kevin", "Kevin", False),
        ("The code is 4721. The code is 4999", "4999", False),
        ("He met Maxwell. He met Max", "Max", False),
        ("Его зовут Иван. Её зовут Ира", "Ира", False),
        ("שמה חתול. שמה חמור", "חמור", False),
        ("他的狗叫小白。我的记忆", "记忆", False),
        ("他的狗叫小白。我爱小白。", "小白", True),
        ("Tom had a cat. The cat was fond of Tom", "Tom", True),
        ("He said “Milo”. She said “Milo”", "Milo", True),
        ("It was Milo. It was Milo…", "Milo", True),
        ("His dog was Milo. The bone was Milo's", "Milo's", True),
        ("She was named Zoe\u0308. He loved Zoë", "Zoë", True),
    ],
)
def test_the_whole_last_word_is_asked_scored_and_looked_for(text, word, seen):
    result = linlens.run("compare", text=text, mechanisms="elu,hybrid")
    asked, first = result.extra["asked"], result.extra["view"]["chosen"]
    assert (asked["text"], asked["seen"]) == (word, seen)
    rows = [row for row in result.rows if row["mechanism"] == "hybrid"][first : first + asked["length"]]
    assert "".join(added_text(row["token"]) for row in rows).strip() == word
    assert chances(result)["hybrid"] == pytest.approx(math.exp(-sum(row["loss"] for row in rows)), rel=2e-3)
    said = card(result, "remembers").chart.takeaway
    assert word in said and (seen or "remember" not in said)
    if not word.isascii() and word != "Zoë":
        assert "never learned the script" in said and not re.search("hybrid|linear|%", said)
    else:
        assert ("is new in this text" in said) == (not seen)


def test_a_word_that_is_likely_anyway_is_not_said_to_be_remembered():
    common = linlens.run(
        "compare", text="He sat on the mat. Then she went out of the", mechanisms="softmax,elu"
    )
    assert common.extra["asked"]["seen"] and "remembers" not in card(common).chart.takeaway
    assert card(linlens.run("compare")).chart.takeaway.startswith("Softmax remembers “Mabel” better")


def test_any_token_of_a_word_asks_for_the_word_and_a_stop_for_itself():
    text = "She met Jean-Luc. Then Jean-Luc left"
    tokens = linlens.run("compare", text=text, mechanisms="elu").extra["tokens"]
    asked = [
        linlens.run("compare", text=text, mechanisms="elu", token=t).extra["asked"]
        for t in range(len(tokens))
    ]
    assert [key for key, _ in groupby((each["text"], each["seen"]) for each in asked)] == [
        *((word, False) for word in ("She", "met", "Jean-Luc", ".", "Then")),
        ("Jean-Luc", True),
        ("left", False),
    ]


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("Her teacher was Mr. Smith.", " She wrote to Mr. Smith"),
        ("Smith met Dr. J. Jones at noon.", " Jones thanked Smith"),
        ("My dog is Milo.", " What is my dog called? Milo"),
        ("dog: Milo", "\nQ: What is the dog?\nA: Milo"),
        ("Is Milo a dog? He is.", " Name the dog. Milo"),
        ('he said "milo."', " then he called milo"),
        ("他叫小白。", "我爱小白"),
        ("", "Who came? Mr. Smith"),
    ],
)
def test_prose_goes_between_the_fact_and_the_question(fact, question):
    twin, text = store.load("twins/elu", torch.device("cpu")), fact + question
    found = ask(twin, text, tokenize(twin.tokenizer, text, False), None, 40)
    between = twin.tokenizer.decode(prose(twin.tokenizer, 40))
    assert found.added and twin.tokenizer.decode(found.ids) == fact + between + question


def test_the_prose_never_holds_the_word_that_is_asked():
    twin, text = store.load("twins/elu", torch.device("cpu")), "Up went a cry. He waited and"
    found = ask(twin, text, tokenize(twin.tokenizer, text, False), None, 400)
    assert found.added > 100 and twin.tokenizer.decode(found.ids).split().count("and") == 1


@pytest.mark.parametrize(("name", "options"), [("compare", {}), ("sharpness", {"model": "twins/elu"})])
def test_what_was_cut_is_not_stored(name, options):
    text = "Quincy " * 400 + "a secret"
    result = linlens.run(name, text=text, truncate=True, mechanisms="elu", **options)
    assert "secret" not in result.to_json() and text.startswith(result.config["text"])
    assert result.extra.get("asked", {"text": "Quincy"})["text"] == "Quincy"
    assert linlens.run(name, **result.config).extra["tokens"] == result.extra["tokens"]
