"""The published kernel figures are those of the saved run."""

from pathlib import Path

from benchmarks.kernel_jobs import TEXTBOOK, TODAY
from benchmarks.kernel_report import Run, report

ROOT = Path(__file__).parents[1]
SAVED = ROOT / "benchmarks/kernels.jsonl"


def span(jobs):
    run = Run(SAVED)
    pairs = [(run.fastest(job, "linlens"), run.fastest(job, "fla-core")) for job in jobs]
    ratios = [theirs["graph"] / ours["graph"] for ours, theirs in pairs if theirs]
    return f"{min(ratios):.1f} to {max(ratios):.1f} times"


def test_the_docs_hold_the_report_of_the_saved_run():
    assert report(SAVED) in (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")


def test_the_readmes_speed_ups_are_those_of_the_saved_run():
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert f"{span(job for job in TODAY if not job.train)} as fast forward" in readme
    assert f"{span(job for job in TODAY if job.train)} in training" in readme
    assert span(job for job in TEXTBOOK if not job.train) in readme


def test_a_column_with_nothing_measured_is_left_out(tmp_path):
    alone = tmp_path / "rows.jsonl"
    alone.write_text("\n".join(line for line in SAVED.read_text().splitlines() if '"fla-core 0' not in line))
    assert "| Layer | B×N×H×D | linlens | floor | errors ×10⁻³ |" in report(alone)
    assert "speed-up" not in report(alone)


def test_a_run_that_stopped_anywhere_is_reported_in_full_rows(tmp_path):
    rows, stopped = SAVED.read_text().splitlines(), tmp_path / "rows.jsonl"
    for count in range(1, len(rows)):
        stopped.write_text("\n".join(rows[:count]))
        for table in (part for part in report(stopped).split("\n\n") if part.startswith("|")):
            assert len({line.count("|") for line in table.splitlines()}) == 1
