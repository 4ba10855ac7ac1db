import math
from dataclasses import replace

import pytest

from linlens.core.runs import recorded
from linlens.core.runs.result import Result
from linlens.viz import figures

LENGTHS = (64, 256, 1024, 4096)


def row(mechanism, backend, length, ms, mode="prefill", **more):
    timed = {
        "ms": ms,
        "ms_low": ms and ms / 1.25,
        "ms_high": ms and ms * 1.25,
        "samples": 5,
        "timing": "eager",
        "host_ms": 0.04,
    }
    sizes = {
        "peak_bytes": 4096,
        "kept_bytes": None,
        "floor_share": 0.5,
        "tokens_per_second": ms and 1e3 * length / ms,
    }
    shape = {
        "batch": 1,
        "heads": 4,
        "kv_heads": 4,
        "dim": 64,
        "length": length,
        "form": "parallel" if mechanism == "softmax" else "chunked",
        "chunk": None,
    }
    about = {
        "mechanism": mechanism,
        "backend": backend,
        "mode": mode,
        "kernel": "cuDNN",
        "status": "ok",
        "reason": None,
    }
    return about | shape | timed | sizes | {"error": 2e-3} | more


def result(rows):
    return Result("throughput", {}, {}, rows, {"copy_bytes_per_second": 3e12})


def race(start, mode="prefill", **more):
    """Softmax is quadratic, and the kernel is linear and equals it at `start`."""
    softmax = [row("softmax", "torch", n, 1e-6 * n * n, mode, **more) for n in LENGTHS]
    return softmax + [row("elu", "triton", n, 1e-6 * n * start, mode, **more) for n in LENGTHS]


def chart(rows, name="prefill"):
    return figures.card(result(rows), name).chart


def trace(drawn, name):
    (found,) = [each for each in drawn.figure.data if each.name == name]
    return found


def test_a_stall_is_told_and_not_drawn():
    rows = race(500)
    rows[1]["ms_high"] = 1.0
    drawn = chart(rows)
    assert min(drawn.figure.data[0].y) == min(chart(race(500)).figure.data[0].y)
    assert "Softmax stalled to 1 ms in a few samples at 256 tokens" in drawn.note
    assert "stalled" not in chart(race(500)).note


def test_the_crossover_is_marked_and_softmaxs_win_is_told():
    drawn = chart(race(500))
    assert drawn.takeaway == (
        "Linear attention (elu+1) beats softmax on long texts only: it overtakes at about 500 tokens, "
        "and is 8.2× as fast on the longest timed."
    )
    assert drawn.figure.layout.shapes[0].x0 == pytest.approx(500)
    assert drawn.figure.layout.annotations[0].x == pytest.approx(math.log10(500))


@pytest.mark.parametrize(
    ("start", "told"),
    [
        (8192, "Softmax beats linear attention (elu+1) at every"),
        (8, "Linear attention (elu+1) beats softmax at every"),
    ],
)
def test_no_crossover_is_drawn_where_none_was_seen(start, told):
    drawn = chart(race(start))
    assert drawn.takeaway.startswith(told)
    assert not drawn.figure.layout.shapes


def test_a_point_shows_its_spread_its_error_and_its_launch():
    drawn = chart(race(500))
    line, band = trace(drawn, "Softmax"), drawn.figure.data[0]
    assert line.y == pytest.approx([1e9 / n for n in LENGTHS])
    assert (band.y[0], band.y[-1]) == pytest.approx((1.25 * line.y[0], line.y[0] / 1.25))
    assert "Error against fp64: 2.0e-03" in line.hovertext[0]
    assert "40 µs to launch" in line.hovertext[0]


def test_a_missing_point_is_marked_with_its_reason_as_text():
    drawn = chart([*race(500), row("elu", "fla", 4096, None, status="failed", reason="<b>bad</b>")])
    marks = trace(drawn, "Failed")
    assert (marks.x, marks.yaxis) == ((4096,), "y2")
    assert "&lt;b&gt;bad" in marks.hovertext[0]
    assert "elu+1 · fla-core failed: <b>bad</b>." in drawn.note


def test_decode_says_how_it_was_launched_and_what_is_kept():
    rows = race(500, "decode", timing="graph", eager_ms=0.05)
    rows = [
        each | {"kept_bytes": 1024 * (each["length"] if each["mechanism"] == "softmax" else 65)}
        for each in rows
    ]
    assert "Replayed from CUDA graphs." in chart(rows, "decode").note
    kept = chart(rows, "state")
    assert "4 MiB against 65 KiB" in kept.takeaway and "as much as a cache of 65 tokens" in kept.note


def test_the_best_chunk_is_named():
    rows = [
        row("elu", "triton", 4096, ms, "chunks", chunk=chunk) for chunk, ms in ((16, 3), (64, 1), (128, 2))
    ]
    assert "too large: with chunks of 64 tokens, Triton is 3.0× as fast" in chart(rows, "chunks").takeaway
    assert "too small or too large" not in chart(rows[:2], "chunks").takeaway
    assert "level within noise" in chart([each | {"ms_high": 4} for each in rows], "chunks").takeaway


def test_times_whose_bands_overlap_are_level():
    assert chart(race(3500)).takeaway == (
        "Linear attention (elu+1) and softmax are level within noise on the longest text timed."
    )


@pytest.mark.parametrize(
    ("picked", "said"),
    [(["softmax"], "Softmax manages "), (["elu", "triton"], "Linear, elu+1 · Triton manages ")],
)
def test_a_line_without_its_rival_is_told_by_itself(picked, said):
    drawn = figures.card(recorded.load("throughput"), "prefill", picked)
    pace = figures.ticks.count(drawn.rows[-1]["tokens_per_second"])
    assert drawn.chart.takeaway == f"At the longest length timed, {said}{pace} tokens a second."


def test_the_recording_draws_every_figure_and_so_does_each_stage_of_a_run():
    whole = recorded.load("throughput")
    assert len(figures.cards(whole)) == len(figures.figures("throughput"))
    assert figures.cards(replace(whole, rows=[])) == []
    for mode in ("prefill", "decode", "forms", "chunks"):
        rows = [each for each in whole.rows if each["mode"] == mode]
        for count in (1, 2):
            assert figures.card(replace(whole, rows=rows[:count]), mode).chart.takeaway


def test_a_run_that_timed_nothing_says_why():
    rows = [row("softmax", "torch", 2**22, None, status="skipped", reason="too large")]
    assert "Softmax was skipped: too large." in chart(rows).note


def test_memory_is_called_unsaved_only_where_it_is():
    said = {
        name: figures.card(recorded.load("throughput"), name).chart.takeaway
        for name in ("memory", "train-memory")
    }
    assert ["Little or nothing is saved" in each for each in said.values()] == [True, False]


def test_every_mechanism_gets_its_crossover():
    rows = race(500)
    for name, start in (("delta", 2000), ("kda", 9000)):
        rows += [each | {"mechanism": name} for each in race(start)[4:]]
    drawn = chart(rows)
    assert [shape.x0 for shape in drawn.figure.layout.shapes] == pytest.approx([500, 2000])
    assert drawn.takeaway == (
        "On the longer texts timed, softmax is slower than linear attention (elu+1) and the delta rule, each "
        "from a length between about 500 and 2,000 tokens. At the longest length timed, softmax is faster "
        "than Kimi Delta Attention."
    )


def test_a_sentence_names_the_backend_where_another_of_that_mechanism_is_drawn():
    whole = recorded.load("throughput")
    for name in ("prefill", "decode", "train-memory"):
        assert "(elu+1) in Triton" in figures.card(whole, name).chart.takeaway
        assert "Triton" not in figures.card(whole, name, ["softmax", "elu", "triton"]).chart.takeaway
    said = figures.card(recorded.load("throughput_layers"), "decode").chart.takeaway
    assert said == "At every length timed, softmax is slower than all of these."
