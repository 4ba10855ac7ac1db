"""The kernel benchmark's own work: its jobs, its clock, its processes and its comparisons."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch

import linlens
from benchmarks import kernel_jobs as jobs
from benchmarks.kernel_jobs import Job, Shape
from benchmarks.kernel_report import Run, report

pytest.importorskip("triton")
from benchmarks import kernel_timing, kernels

JOB = Job("Gated DeltaNet", jobs.GROUPED[0], as_in_models=True)
ABOUT = {"device": "GPU", "date": "today", "versions": {"python": "3", "torch": "2"}}


@pytest.fixture
def out(tmp_path):
    path = tmp_path / "rows.jsonl"
    kernels.save(path, "PyTorch", [{"op": "copy", "rate": 1e12, "provenance": ABOUT}])
    return path


def timed(kernel, wall):
    return {"kernel": kernel, "wall": wall, "bytes": 10**8, "error": 0.002}


def test_the_packed_lengths_fill_the_row_and_have_a_long_tail():
    bounds = jobs.PACKED[0].bounds
    lengths = sorted(b - a for a, b in pairwise(bounds))
    assert (bounds[0], bounds[-1]) == (0, 16384) and lengths[0] > 0
    assert lengths[-1] > 4 * lengths[len(lengths) // 2]


def test_a_packed_jobs_check_tells_packed_from_unpacked():
    job = Job("elu+1", Shape(1, 1500, 1, 4), packed=True)
    x = dict(zip("qkv", torch.randn(3, 1, 1, 1500, 4), strict=True))
    packed, unpacked = (linlens.attention(**x, cu_seqlens=b, backend="torch")[0] for b in (job.bounds, None))
    assert job.error(x, packed) < 1e-5 and job.error(x, unpacked) > 0.1


def profiles(monkeypatch, *seen):
    """Each profile holds the next list of (kernel, microseconds)."""

    def event(start, name, us):
        span = SimpleNamespace(start=start, elapsed_us=lambda: us)
        return SimpleNamespace(name=name, time_range=span, device_type=kernel_timing.DeviceType.CUDA)

    left = iter(seen)
    profiler = SimpleNamespace(events=lambda: [event(i, *each) for i, each in enumerate(next(left))])
    monkeypatch.setattr(kernel_timing, "profile", lambda **options: nullcontext(profiler))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)


def test_kernel_time_is_a_calls_median_and_a_lost_record_is_never_averaged_in(monkeypatch):
    calls = [("prepare", 10), ("walk", 50), ("prepare", 30)] * kernel_timing.PROFILED_CALLS
    profiles(monkeypatch, calls[1:], [("prepare", 900), *calls[1:]])
    assert kernel_timing.kernel_times(lambda: None) == {"prepare": 40, "walk": 50}
    profiles(monkeypatch, calls[1:], [], calls[:-1])
    with pytest.raises(RuntimeError, match="same kernels"):
        kernel_timing.kernel_times(lambda: None)


def test_the_speed_up_is_over_the_fastest_peer_by_each_clock(out):
    for library, kernel, wall in (
        ("linlens", 1, 1),
        ("fla-core", 3, 4),
        ("FlashQLA", 2, 9),
        ("FlashQLA", 5, 6),
    ):
        kernels.save(out, library, [JOB._asdict() | {"op": "chunk"} | timed(kernel, wall)])
    assert "| 1.000 (1.00) | 3.000 (4.00) | 2.000 (6.00) | 2.00 (4.0) | 0.100 |" in report(out)


def test_after_a_failed_op_a_new_process_goes_on_and_its_job_is_marked(out, monkeypatch):
    started, results = [], {"faults": {"missing": "RuntimeError: an illegal address"}, "works": timed(2, 2)}
    monkeypatch.setattr(
        kernels, "ProcessPoolExecutor", lambda *how: started.append(how) or ThreadPoolExecutor(1)
    )
    monkeypatch.setattr(kernel_timing, "measure", lambda library, job, op: results[op])
    kernels.save(out, "linlens", [JOB._asdict() | {"op": "linlens"} | timed(1, 1)])
    worker = kernels.Worker("fla-core", "", [JOB])
    worker.ops = [(JOB, op) for op in results]
    worker.measure(out)
    assert len(started) == 2 and [row["op"] for row in Run(out).failed] == ["faults"]
    assert "| 2.00 (2.0) † |" in report(out) and "faults, 1×16384×(16→32)×128: an illegal address" in report(
        out
    )


def test_a_peers_folder_comes_first_in_its_process_alone(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = 'its own'")
    worker = kernels.Worker("fla-core", str(tmp_path), [])
    with worker.process:
        assert worker.submit(eval, "__import__('triton').__version__").result() == "its own"
    assert str(tmp_path) not in sys.path
