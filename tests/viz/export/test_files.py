import csv
import json
import zlib
from base64 import urlsafe_b64encode
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs import recorded
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.viz import figures
from linlens.viz.export import files, labels, pack, slide
from linlens.viz.figures import theme


def test_a_cell_that_looks_like_a_formula_stays_text_and_numbers_stay_numbers():
    rows = [{"a": text, "n": -1.5} for text in ("=1+1", " =A1", "+x", "-x", "@x", "Zoë, 记忆")]
    read = list(csv.reader(files.to_csv(rows, Result("facts", {}, {}, [])).decode("utf-8-sig").splitlines()))[
        1:
    ]
    assert [cells[:2] for cells in read] == [
        [text, "-1.5"] for text in ("'=1+1", "' =A1", "'+x", "'-x", "'@x", "Zoë, 记忆")
    ]


@pytest.mark.parametrize(("stopped", "run"), [(True, "stopped early"), (False, "complete")])
def test_every_row_of_a_csv_says_how_it_was_made_and_whether_the_run_ended(stopped, run):
    result = recorded.load("throughput").noted(stopped=stopped)
    text = files.render(result, figures.card(result, "prefill"), "csv", slide.Style()).decode("utf-8-sig")
    rows = list(csv.DictReader(text.splitlines()))
    assert {(row["run"], row["origin"], row["device"], row["dtype"]) for row in rows} == {
        (run, "recorded", result.provenance["device"], "bfloat16")
    }
    assert {row["backend"] for row in rows} == {"torch", "triton", "fla"}  # each row's own


@given(st.text())
def test_any_text_survives_packing_and_cannot_end_a_script(text):
    result = Result("facts", {"text": text + "</script>"}, {}, [])
    assert pack.unpack(pack.pack(result)) == result
    assert "<" not in pack.script_json(result.config)
    assert json.loads(pack.script_json(result.config)) == result.config


def test_damaged_or_huge_packed_data_is_refused():
    with pytest.raises(InputError, match="cut short"):
        pack.unpack(pack.pack(recorded.load("recall_age"))[:400])
    with pytest.raises(InputError, match="damaged"):
        pack.unpack("not packed")
    with pytest.raises(InputError, match="unpacks to more than its limit"):
        pack.unpack(urlsafe_b64encode(zlib.compress(b" " * 2 * pack.MOST_BYTES)).decode())


def test_a_result_with_damaged_rows_gets_a_message():
    whole = recorded.load("recall_age")
    with pytest.raises(InputError, match="this result is damaged"):
        figures.cards(Result("recall", whole.config, whole.provenance, [{"mechanism": "elu"}]))


@given(st.lists(st.floats(-1, 2), min_size=1, max_size=14))
def test_labels_keep_their_order_and_never_overlap(wanted):
    places = labels.spread(wanted, gap=0.06)
    ordered = [place for _, place in sorted(zip(wanted, places, strict=True))]
    assert all(upper - lower > 0.0599 for lower, upper in pairwise(ordered))
    assert ordered[0] > -1e-9 and ordered[-1] <= 1


def test_a_slide_labels_its_lines_and_keeps_its_provenance():
    card = figures.card(recorded.load("recall_age"), "age")
    plot = slide.poster(card, slide.Style(slide=True, dark=True))
    notes = {note["text"]: note["font"]["color"] for note in plot["layout"]["annotations"] if "font" in note}
    assert notes["Softmax"] == theme.DARK[theme.look("softmax").colour]
    assert any(text.endswith(card.provenance) for text in notes)
    assert not any(trace.get("showlegend") for trace in plot["data"] if "lines" in trace.get("mode", ""))


def test_each_mechanism_is_told_apart_with_colour_and_without():
    looks = [theme.look(name) for name in MECHANISMS]
    assert len({look.colour for look in looks}) == len({look.marker for look in looks}) == len(MECHANISMS)
    assert theme.look("a new one").colour in theme.DARK


def test_dark_mode_leaves_a_label_that_spells_a_colour():
    trace = {"name": theme.INK, "text": [theme.INK], "line": {"color": theme.INK}}
    assert theme.darken(trace) == {**trace, "line": {"color": theme.DARK[theme.INK]}}
