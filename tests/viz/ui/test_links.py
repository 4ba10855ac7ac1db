"""Links of every release open the nearest view, with their settings."""

import gzip
import json
import re
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from linlens.core.experiments import experiment
from linlens.core.runs import recorded
from linlens.core.runs.errors import InputError
from linlens.core.stored import upgrade
from linlens.viz.ui.request import Request
from tests.test_stored import SHARED
from tests.viz.ui.driver import ROOT

FIRST = json.loads(gzip.decompress((ROOT / "tests/fixtures/release1/released.json.gz").read_bytes()))[
    "panels"
]
PROBES = ("pairs", "capacity", "age", "overwrite", "update", "filler", "bytes")
# The second release's panels: the recording that each opened with, and where its settings differed.
SECOND = {
    **{name: (f"recall_{name}", {}) for name in PROBES},
    **{
        name: (name, {}) for name in ("swap", "induction", "facts", "train", "compare", "decide", "agreement")
    },
    "weights": ("sharpness", {}),
    "inside": ("sharpness_twin", {}),
    "size": ("decide_model", {"gpus": 1}),
    "asked": ("facts_twins", {"reads": 64}),
    "needle": ("recall_needle_gpu", {"lengths": None, "reads": None}),
    "speed": ("throughput", dict.fromkeys(experiment("throughput").config.options(), ...)),
    "start-name": ("compare", {}),
    "start-capacity": ("recall_pairs", {"mechanisms": "softmax,elu,identity"}),
}
RUNS_NOTHING = {
    **dict.fromkeys(("scores", "saving", "start-repairs"), "evaluate"),
    "sweep": "sweep",
    "start-regrouping": "agreement",
    "start-sharpness": "sharpness_fact",
    "start-speed": "throughput",
}


def read(address):
    return upgrade("link", dict(parse_qsl(address.lstrip("/?#"), keep_blank_values=True)))


def config_of(page, link):
    options = {k: v for k, v in link.items() if k not in ("panel", "figure", "only", "beside")}
    return Request(options=options).config(page.host, page.panels[link["panel"]], {})


def test_the_page_has_few_questions(page):
    assert sum(each["tab"] == "memory" for each in page.sections.values()) <= 6 and len(page.panels) <= 20


@pytest.mark.parametrize("name", [*SECOND, *RUNS_NOTHING])
def test_a_bare_link_opens_the_recording_that_it_opened(page, name):
    link = read(f"?panel={name}&figure=x&utm_source=mail")
    opens = link.get("recording", next(iter(page.panels[link["panel"]].recorded)))
    # A link to the tab Sharpness names no result, and that opens on words.
    wanted = "sharpness_fact" if name == "weights" else RUNS_NOTHING.get(name) or SECOND[name][0]
    assert opens == wanted and opens in page.panels[link["panel"]].recorded
    assert link.keys() <= {"panel", "figure", "recording", "only"}
    assert link.get("only", "") == "softmax,elu,gated_deltanet,hybrid" * (name == "start-name")
    assert link["figure"] == "x" and upgrade("link", link) == link


@pytest.mark.parametrize("name", SECOND)
def test_options_left_out_take_the_values_that_the_old_panel_opened_with(page, name):
    source, differences = SECOND[name]
    result = recorded.load(source)
    opened = {k: v for k, v in (result.config | differences).items() if v is not ...}
    link = read(f"#panel={name}&device=cpu")
    assert config_of(page, link) == experiment(result.experiment).config.parse(opened | {"device": "cpu"})
    assert upgrade("link", link) == link


@pytest.mark.parametrize("name", FIRST)
def test_a_link_to_a_recording_of_the_first_release_opens_all_of_it(page, name):
    for source in FIRST[name]:
        link = read(f"?panel={name}&recording={source}")
        assert link["recording"] == source in page.panels[link["panel"]].recorded and link["only"] == "all"


def test_a_link_to_a_figure_that_left_the_story_opens_its_numbers(page):
    link = read("?panel=start-repairs&figure=won-others")
    assert (
        link["figure"] == "gap" in page.panels[link["panel"]].board.figures and upgrade("link", link) == link
    )


def test_a_link_cannot_ask_a_question_with_the_probe_of_another(page):
    with pytest.raises(InputError, match="probes are pairs, capacity, bytes"):
        config_of(page, read("#panel=fits&probe=age"))


def test_a_needle_that_ran_beside_its_recording_runs(page):
    link = read("#panel=needle&lengths=64,256&beside=recall_needle_gpu&only=softmax")
    assert link == {"panel": "forgets", "probe": "needle", "lengths": "64,256", "only": "softmax"}


@pytest.mark.browser
def test_the_links_in_the_manual_and_those_that_it_had_open(app):
    listed = re.findall(r"^/[?#](\S+)", (ROOT / "docs/sharing.md").read_text(encoding="utf-8"), re.M)
    cases = {
        "panel=forgets&probe=age&gamma=0.99&dims=32": ("forgets", "age", {"gamma": 0.99, "dims": [32]}),
        "panel=weights&recording=sharpness_code&figure=heads": ("weights", "heads", {"source": "text"}),
        "panel=fits&recording=recall_bytes&only=softmax,taylor": ("fits", "bytes", {"probe": "bytes"}),
        "panel=speed&dim=128&beside=throughput_layers": None,  # times this machine for a minute
    }
    assert listed == list(cases)
    cases["panel=age&gamma=0.9&dims=8"] = ("forgets", "age", {"gamma": 0.9, "pairs": [2048]})
    cases["panel=speed&dim=128&beside=throughput_layers&lengths=64&modes=prefill"] = (
        "speed",
        "prefill",
        {"dim": 128},
    )
    cases["panel=bytes&recording=recall_bytes&only=softmax,taylor"] = ("fits", "bytes", {"probe": "bytes"})
    for address, (name, figure, config) in filter(lambda case: case[1], cases.items()):
        panel = app.open().follow(address).panel(name)
        assert panel.card(figure).is_visible() and panel.config.items() >= config.items(), address
    assert panel.picked == ["softmax", "taylor"]
    assert len(app.follow("panel=bytes&recording=recall_bytes").panel("fits").picked) == 14


@pytest.mark.browser
def test_an_old_link_opens_its_probe_with_the_controls_set_and_gets_todays_address(app):
    panel = app.load("?panel=filler&filler=0,8&gamma=0.9&reads=16&__theme=dark").panel("forgets")
    assert panel.probe == "Filler" and panel.figures == ["filler"] and panel.config["pairs"] == [32]
    expect(panel.control("filler").locator("textarea")).to_have_value("0, 8")
    app.page.wait_for_url("**/?__theme=dark#panel=forgets&probe=filler*")
    expect(app.page.locator("body")).to_have_class(re.compile(r"\bdark\b"))
    assert not [each for each in app.requests if "draw/start" in each.url]


@pytest.mark.browser
@pytest.mark.parametrize(
    "shared",
    [
        pytest.param(each, marks=[pytest.mark.thorough] * (i > 1), id=each["panel"])
        for i, each in enumerate(SHARED)
    ],
)
def test_a_link_and_an_embed_of_the_second_release_open(app, blank, shared):
    panel = app.open().follow(shared["link"][1:]).panel(shared["panel"])
    expect(panel.card(shared["figure"])).to_contain_text(shared["question"])
    config = panel.config
    if shared["panel"] == "compare":  # every twin runs there, and one has joined them
        config["mechanisms"].remove("identity")
    assert panel.state == "done" and config.items() >= shared["config"].items()
    blank.goto(app.url + shared["embed"])
    expect(blank.locator(".ll-card")).to_contain_text(shared["question"])


@pytest.mark.browser
def test_limits_hold_for_links(app):
    for query, message in (
        ("length=1e9", "at most 4,096"),
        ("source=file&file=README.md", "upload"),
        ("colour=red", "nknown option"),
    ):
        panel = app.open().follow(f"panel=weights&{query}").panel("weights")
        assert message in panel.message and "weights" in panel.figures
    expect(app.follow("panel=nothing").page.get_by_role("alert").first).to_contain_text("does not have")
