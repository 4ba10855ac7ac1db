"""The page's state and its requests, without a browser."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import linlens
from linlens.core.experiments.decide.presets import OWN
from linlens.core.experiments.recall.config import PROBES
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs import recorded
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.viz.export import assets
from linlens.viz.export.fitting import count_lines
from linlens.viz.export.pack import unpack
from linlens.viz.figures import cards, markup, only
from linlens.viz.figures.glossary import GLOSSES
from linlens.viz.ui import views
from linlens.viz.ui.outline import PURE_SCRIPTS
from linlens.viz.ui.request import Request
from tests.viz.ui.driver import NODE, ROOT


def test_the_transitions(page, tmp_path):
    (tmp_path / "layout.json").write_text(page.layout(), encoding="utf-8")
    names = ("dom.js", *(f"stage/{x}.js" for x in assets.STAGE_PURE), *PURE_SCRIPTS, "views/method-forms.js")
    scripts = [str(assets.STATIC / name) for name in names]
    given = {"LINLENS_LAYOUT": str(tmp_path / "layout.json"), "LINLENS_SCRIPTS": json.dumps(scripts)}
    command = [NODE, "--test-reporter=tap", Path(__file__).with_name("state.test.js")]
    done = subprocess.run(command, env=os.environ | given, capture_output=True, text=True)
    assert done.returncode == 0 and "# fail 0" in done.stdout, done.stdout + done.stderr


def test_no_figure_opens_with_more_than_five_lines(page):
    for panel in page.panels.values():
        for result in map(recorded.load, panel.recorded):
            drawn = cards(result, panel.board.figures, panel.board.only or only.few(result))
            assert max(map(count_lines, drawn)) <= 5, result.provenance["recorded"]


def test_changes_apply_in_order_and_an_idle_click_runs_nothing(page):
    def config(*changes):
        return Request.read(json.dumps({"changes": changes})).config(page.host, page.panels["weights"], {})

    row, cell = ({"click": {"figure": name, "x": 2, "y": 0}} for name in ("weights", "heads"))
    found = config({"set": {"query": 9, "head": 1}}, row, cell)
    assert (found.query, found.head) == (0, 2)
    assert config({"click": {"figure": "score"}}) is None
    for broken in ({"click": {"figure": "heads"}}, {"set": 1}, {"click": {}}, 5):
        with pytest.raises(InputError, match="malformed"):
            config(broken)


@pytest.mark.parametrize("text", ["", "[]", '{"options": []}', '{"other": 1}', None])
def test_a_malformed_request_is_refused(text):
    with pytest.raises(InputError, match="malformed"):
        Request.read(text)


def test_every_mechanism_has_plain_words_and_a_row_in_the_table_of_papers():
    table = assets.read("views/method-papers.md")
    assert all(name in GLOSSES and f"| {each.label} | $" in table for name, each in MECHANISMS.items())


def test_a_view_keeps_its_buttons_and_loses_what_could_run_or_fetch():
    dirty = '<img src=x><button onclick="x()" data-set="{}" style="--w:0.5;background:url(x)">a</button>'
    dirty += "<script>x()</script>"
    assert markup.clean(dirty) == '<button data-set="{}" style="--w:0.5">a</button>'


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures/format1").glob("*.json")), ids=lambda path: path.stem
)
def test_a_file_of_the_first_format_opens_with_all_its_mechanisms(page, path):
    result = Result.load(path)
    view = views.view(views.home(page.panels.values(), result), result)
    assert (
        view["cards"]
        and view["side"]["drawn"] == only.held(result)
        and unpack(view["side"]["packed"]) == result
    )


def test_every_recording_is_in_the_page_and_opens_as_a_file_where_it_is_an_example(page):
    for source in recorded.names():
        assert source in views.home(page.panels.values(), recorded.load(source)).recorded
    probes = [probe for each in page.panels.values() for probe in each.probes]
    assert sorted(probes) == sorted(PROBES)


def test_a_saved_model_of_ones_own_sets_the_controls_that_show_it(page, tmp_path):
    result = linlens.run("decide", stack="2 full heads=4 dim=8")
    controls = views.summary(page.panels["size"], result)["controls"]
    assert (controls["preset"], controls["stack"]) == (OWN, "2 full heads=4 dim=8")

    (path := tmp_path / "config.json").write_text('{"model_type": "gla", "num_hidden_layers": 2}')
    result = linlens.run("decide", config=str(path))
    shown = views.summary(page.panels["size"], result)
    assert shown["controls"]["stack"] == result.extra["model"]["stack"] and not shown["files"]
    assert linlens.run("decide", **shown["options"]).rows == result.rows


def test_a_stored_models_result_runs_again_without_the_probe_that_no_figure_showed(page):
    stored = linlens.Result.load(ROOT / "tests/fixtures/release2/results/decide_model.json")
    again = linlens.run("decide", **views.summary(page.panels["size"], stored)["options"])
    assert list(again.extra["designs"]) == ["model", "all_softmax", "hybrid"] and "recall" not in again.extra
    old, new = (
        {(row["mechanism"], row["quantity"]): row["value"] for row in x.rows} for x in (stored, again)
    )
    assert all(
        new["model", name] == old["model", name] for name in ("bytes", "sequences", "decode", "parity")
    )
