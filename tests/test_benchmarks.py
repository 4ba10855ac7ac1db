"""The published figures are those of the saved runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import layer
from benchmarks.kernel_jobs import LIBRARIES, PEERS, RAGGED, TEXTBOOK, TODAY
from benchmarks.kernel_report import Run, report
from linlens.core.experiments.throughput.crossover import crossover, roughly, speedups
from linlens.core.runs import recorded
from linlens.viz.figures import card

ROOT = Path(__file__).parents[1]
SAVED = ROOT / "benchmarks/kernels.jsonl"
RUN = Run(SAVED)
README = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())


def span(ratios):
    return f"{min(ratios):.2f} to {max(ratios):.2f} times"


def gains(jobs, peer):
    """By kernel time, on the jobs where `peer` is the fastest of the peers."""
    pairs = [(RUN.fastest(job, "linlens"), RUN.fastest(job, *PEERS)) for job in jobs]
    return [theirs["kernel"] / ours["kernel"] for ours, theirs in pairs if theirs["library"] == peer]


def test_the_saved_run_is_whole():
    assert not RUN.lacking() and not RUN.failed


def test_the_docs_hold_the_report_of_the_saved_run():
    assert report(SAVED) in (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")


def test_the_readmes_speed_ups_are_those_of_the_saved_run():
    for peer in PEERS:
        training, forward = (gains([j for j in TODAY if j.train == train], peer) for train in (True, False))
        assert f"{span(training)} as fast as {peer} in training" in README
        assert f"{span(forward)} forward" in README
    textbook = [job for job in TEXTBOOK if not job.train]
    assert f"{span(gains(textbook, 'fla-core'))} as fast as fla-core with" in README
    rows = [RUN.fastest(job, "linlens") for job in textbook + RAGGED]
    assert f"{span([row['kernel'] / RUN.floor(row)['kernel'] for row in rows])} the floor" in README


def test_the_losses_are_those_that_the_docs_name():
    for job in LIBRARIES["fla-core"].jobs:
        ours, theirs = RUN.fastest(job, "linlens"), RUN.fastest(job, *PEERS)
        qla, (B, _, H, _, group) = theirs["library"] == "FlashQLA", job.shape
        assert (theirs["kernel"] < ours["kernel"]) == (qla and not job.train and B * H <= 16), job
        if job.train:
            assert (theirs["peak"] < ours["peak"]) == (qla and group > 1), job
        else:
            assert (theirs["error"] < 0.99 * ours["error"]) == (job.layer == "Feature gate"), job


def test_the_docs_hold_the_saved_run_of_layers_and_models():
    run = json.loads((ROOT / "benchmarks/layer.json").read_text())
    assert layer.report(run) in (ROOT / "docs/patch.md").read_text(encoding="utf-8")

    def over(part, key):
        plain, fla, ours = (next(x[key] for x in run[part] if x["name"] == way) for way in layer.WAYS)
        return [(other / ours if part == "layers" else ours / other) for other in (plain, fla)]

    assert (
        "layer {:.0f} times as fast as transformers' PyTorch path, and {:.1f} times".format(
            *over("layers", "train")
        )
        in README
    )
    assert "gains {:.1f} and {:.1f} times".format(*over("models", "train")) in README
    assert "only {:.1f} and {:.1f}".format(*over("models", "decode 1")) in README


def test_the_readmes_other_headlines_are_those_of_the_recordings():
    ratios = speedups(recorded.load("throughput").rows, "prefill", "elu", ["triton"])
    assert f"about {roughly(crossover(ratios).length):,} tokens, and is {ratios[65536]:.0f} times" in README
    ends = {
        row["max_beta"]: row["accuracy"] for row in card(recorded.load("tracking"), "tracking").chart.rows
    }
    assert f"still right {ends[2]:.0%} of the time, and softmax {ends[None]:.0%}" in README
    scores = recorded.load("evaluate")
    listed = {
        row["mechanism"]: row["score"] for row in scores.rows if (row["task"], row["length"]) == ("list", 128)
    }
    sizes = (listed[name] for name in ("gated_deltanet", "gated_deltanet/heads=12", "softmax"))
    assert (
        "recalls {:.0%}, and {:.0%} with a quarter of its state; softmax recalls {:.0%}".format(*sizes)
        in README
    )
    for figure, words in (("won", "on words that need recall"), ("won-others", "of the gap to softmax")):
        (gate,) = [row for row in card(scores, figure).chart.rows if row["mechanism"] == "elu_selective"]
        assert f"{100 * gate['won_low']:.0f}–{gate['won_high']:.0%} {words}" in README
    cut = {
        row["layer"]: row
        for row in card(scores, "hybrid").chart.rows
        if row["task"] == "list" and row["cut"] != "off"
    }
    assert f"{cut[-1]['low']:.0%} of 64 facts with every seed, and {cut[2]['score']:.0%} once" in README


@pytest.mark.parametrize("name", ["elu", "selective", "gla", "gated_deltanet", "kda"])
def test_the_speed_docs_hold_the_recorded_crossovers(name):
    rows = recorded.load("throughput" if name == "elu" else "throughput_layers").rows
    both = [speedups(rows, mode, name, ["triton"]) for mode in ("prefill", "train")]
    cells = " | ".join(f"{roughly(crossover(each).length):,} | {each[65536]:.0f}×" for each in both)
    assert f"| `{name}` | {cells} |" in (ROOT / "docs/speed.md").read_text(encoding="utf-8")


def test_a_column_with_nothing_measured_is_left_out(tmp_path):
    alone = tmp_path / "rows.jsonl"
    alone.write_text("\n".join(json.dumps(row) for row in RUN.rows if row["library"] not in PEERS))
    assert "| Layer | B×N×H×D | linlens | floor | errors ×10⁻³ |" in report(alone)
    assert "speed-up" not in report(alone)


def test_a_run_that_stopped_anywhere_says_so_and_is_reported_in_full_rows(tmp_path):
    rows, stopped = SAVED.read_text().splitlines(), tmp_path / "rows.jsonl"
    for count in range(1, len(rows), 3):
        stopped.write_text("\n".join(rows[:count]))
        run, text = Run(stopped), report(stopped)
        assert ("not whole" in text) == bool(run.lacking())
        for name, library in LIBRARIES.items():
            whole = all(run.fastest(job, name) for job in library.jobs)
            assert (f"of {name}'s {len(library.jobs)} jobs" in text) != whole
        for table in (part for part in text.split("\n\n") if part.startswith("|")):
            assert len({line.count("|") for line in table.splitlines()}) == 1


def test_a_kernels_cache_key_does_not_depend_on_what_ran_before_it():
    pytest.importorskip("triton")
    script = """
import sys
import benchmarks.kernel_timing
from linlens.kernels.gated_delta import prepare, walks
from triton.runtime.jit import JITFunction
kernels = [x for module in (prepare, walks) for x in vars(module).values() if isinstance(x, JITFunction)]
print(*sorted(kernel.cache_key for kernel in kernels[:: int(sys.argv[1])]))
"""
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    forwards, backwards = (
        subprocess.check_output([sys.executable, "-c", script, step], cwd=ROOT, env=environment).split()
        for step in ("1", "-1")
    )
    assert len(forwards) > 1 and forwards == backwards
