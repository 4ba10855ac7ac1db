import sys
import types
from dataclasses import replace
from functools import partial

import pytest
import torch

import linlens
from linlens.core.experiments.throughput import bench, fla, jobs, plan, timing
from linlens.core.experiments.throughput import run as throughput
from linlens.core.experiments.throughput.config import ThroughputConfig
from linlens.core.mechanisms.table import MECHANISMS
from linlens.core.runs.errors import InputError
from linlens.core.runs.progress import Progress

SMALL = {
    "batch": 1,
    "heads": 2,
    "dim": 16,
    "device": "cpu",
    "modes": ["prefill"],
    "call_seconds": 10,
    "run_seconds": 600,
}


@pytest.fixture(autouse=True)
def brief_samples(monkeypatch):
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-6)
    monkeypatch.setattr(timing, "ENOUGH_SECONDS", 0)
    monkeypatch.setattr(bench, "SLOW_FORM_FRACTION", 100)  # so that a busy machine skips nothing
    monkeypatch.setattr(timing, "copy_rate", lambda device: 1e10)


def run(**options):
    return linlens.run("throughput", **SMALL | options)


def only(result, **wanted):
    (row,) = [row for row in result.rows if wanted.items() <= row.items()]
    return row


def wrap_calls(monkeypatch, **changes):
    """Pass each timed call of a mechanism through its `change(outputs, length)`."""

    def wrapped(line, inputs):
        change = changes.get(line.mechanism.name, lambda got, length: got)
        found = jobs.jobs(line, inputs).items()
        return {
            name: replace(job, call=lambda i, job=job: change(job.call(i), inputs.length))
            for name, job in found
        }

    monkeypatch.setattr(bench, "jobs", wrapped)


@pytest.fixture
def clock(monkeypatch):
    """Time stands still, but for the seconds that the test charges each mechanism at a length."""
    fake = types.SimpleNamespace(now=0.0)
    fake.perf_counter = fake.monotonic = lambda: fake.now
    monkeypatch.setattr(bench, "time", fake)
    monkeypatch.setattr(timing, "time", fake)

    def charge(seconds, got, length):
        fake.now += seconds(length)
        return got

    return lambda **costs: wrap_calls(
        monkeypatch, **{name: partial(charge, cost) for name, cost in costs.items()}
    )


def test_every_mechanism_agrees_with_the_oracle_in_every_job():
    result = run(mechanisms=list(MECHANISMS), modes=["prefill", "train", "decode"], lengths=[150])
    assert {(row["mechanism"], row["mode"]) for row in result.rows} == {
        (name, mode) for name in list(MECHANISMS) for mode in ("prefill", "train", "decode")
    }
    for row in result.rows:
        assert row["status"] == "ok", row
        assert 0 < row["error"] <= 1e-5, row
        assert row["ms_low"] <= row["ms"] <= row["ms_high"]
        tokens = 1 if row["mode"] == "decode" else 150
        assert row["tokens_per_second"] == pytest.approx(tokens / row["ms"] * 1e3, rel=1e-3)
    assert linlens.Result.from_dict(result.to_dict()).to_json() == result.to_json()


def test_compile_time_is_left_out_and_softmax_may_win(clock):
    compiling = iter([30.0])
    clock(softmax=lambda n: 1e-3, elu=lambda n: next(compiling, 2e-3))
    result = run(lengths=[64])
    assert only(result, mechanism="softmax")["ms"] == pytest.approx(1)
    assert only(result, mechanism="elu")["ms_high"] == pytest.approx(2)


def test_a_point_too_slow_is_skipped_without_being_begun(clock):
    begun = set()
    clock(softmax=lambda n: begun.add(n) or 1e-6 * n**2, elu=lambda n: 1e-6 * n)
    result = run(lengths=[256, 512, 2048], call_seconds=0.5)
    row = only(result, mechanism="softmax", length=2048)
    assert (row["status"], row["ms"]) == ("skipped", None)
    assert "4.19 s, over the limit of 500 ms" in row["reason"]
    assert max(begun) == 512
    assert only(result, mechanism="elu", length=2048)["status"] == "ok"


def test_a_long_first_length_is_judged_from_pilots(clock):
    begun = set()
    clock(softmax=lambda n: begun.add(n) or 1e-6 * n**2, elu=lambda n: 1e-3 * n)
    assert [row["status"] for row in run(lengths=[100_000], call_seconds=0.5).rows] == ["skipped"] * 2
    assert begun == {64, 512}


def test_points_past_the_runs_time_are_skipped(clock):
    clock(softmax=lambda n: 1.0, elu=lambda n: 1.0)
    rows = run(lengths=[64, 128], run_seconds=6).rows
    assert [row["status"] for row in rows] == ["ok", "ok", "skipped", "skipped"]
    assert "run_seconds" in rows[-1]["reason"]


def test_a_point_too_large_is_skipped_before_anything_is_allocated(monkeypatch):
    monkeypatch.setattr(bench, "Inputs", lambda *given: pytest.fail("allocated"))
    for row in run(lengths=[2**22], batch=64, heads=64).rows:
        assert row["status"] == "skipped"
        assert "TiB of memory" in row["reason"]


def test_the_parallel_form_is_skipped_when_its_matrix_would_not_fit(monkeypatch):
    monkeypatch.setattr(bench, "spare_bytes", lambda device: 30 * 2**20)
    result = run(modes=["forms"], lengths=[512, 2048])
    assert "of memory" in only(result, form="parallel", length=2048)["reason"]
    assert only(result, form="chunked", length=2048)["status"] == "ok"


def late_error(got, length):
    out = got[-1].clone()
    out[:, :, -20:] *= 1.5
    return *got[:-1], out


@pytest.mark.parametrize("mode", ["prefill", "train"])
@pytest.mark.parametrize("fault", [late_error, lambda got, length: (*got[:-1], got[-1] * torch.nan)])
def test_a_wrong_output_or_gradient_gets_no_time(monkeypatch, mode, fault):
    wrap_calls(monkeypatch, elu=fault)
    result = run(modes=[mode], lengths=[300])
    row = only(result, mechanism="elu")
    assert (row["status"], row["ms"]) == ("failed", None)
    assert "disagrees with the oracle" in row["reason"]
    assert only(result, mechanism="softmax")["status"] == "ok"
    assert "NaN" not in result.to_json()


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "skipped", "it ran out of memory"),
        (RuntimeError("no kernel\nmore"), "failed", "RuntimeError: no kernel"),
    ],
)
def test_a_line_that_raises_is_a_row_with_its_reason(monkeypatch, error, status, reason):
    def broken(got, length):
        if length > 64:
            raise error
        return got

    wrap_calls(monkeypatch, elu=broken)
    result = run(lengths=[64, 128])
    row = only(result, mechanism="elu", length=128)
    assert (row["status"], row["reason"]) == (status, reason)
    assert sum(row["status"] == "ok" for row in result.rows) == 3


def test_bytes_kept_and_moved():
    result = run(modes=["prefill", "decode"], lengths=[64, 512])
    kept = {
        (row["mechanism"], row["length"]): row["kept_bytes"] for row in result.rows if row["mode"] == "decode"
    }
    state, token = 2 * 16 * 17 * 4, 2 * 2 * 16 * 4
    assert kept == {
        ("softmax", 64): 64 * token,
        ("softmax", 512): 512 * token,
        ("elu", 64): state,
        ("elu", 512): state,
    }
    row = only(result, mode="prefill", mechanism="elu", length=512)
    assert row["floor_ms"] == pytest.approx(1e3 * 4 * 2 * 512 * 16 * 4 / 1e10, rel=1e-3)


def test_memory_grows_linearly_when_chunked_and_quadratically_when_parallel():
    result = run(modes=["forms"], lengths=[512, 1024])
    peaks = {(row["form"], row["length"]): row["peak_bytes"] for row in result.rows}
    assert 1 < peaks["chunked", 1024] / peaks["chunked", 512] <= 2
    assert 3.7 < peaks["parallel", 1024] / peaks["parallel", 512] <= 4


def test_the_kernel_is_a_line_when_asked_for():
    pytest.importorskip("triton")
    options = {"modes": ["prefill", "train", "decode", "chunks"], "chunks": [16, 256], "chunk_length": 40}
    result = run(backends=["triton"], lengths=[40], device="auto", dtype="float32", heads=1, **options)
    ours = [row for row in result.rows if row["mechanism"] == "elu"]
    assert [(row["backend"], row["status"]) for row in ours] == [("triton", "ok")] * 4, ours
    assert all(row["error"] <= 1e-5 for row in ours)
    assert ours[0]["kernel"] == ("Triton" if torch.cuda.is_available() else "Triton interpreter")


def test_a_backend_that_cannot_run_says_why(monkeypatch):
    monkeypatch.setattr(fla, "version", lambda: None)
    row = only(run(backends=["fla"], lengths=[64]), backend="fla")
    assert (row["status"], row["reason"]) == ("skipped", "fla-core is not installed")


def test_fla_gets_its_own_layout_and_only_a_right_op_counts(monkeypatch):
    lengths = []

    def right(q, k, v, scale, normalize):
        lengths.append(q.shape[1])
        assert (q.shape[0], *q.shape[2:], scale, normalize) == (1, 2, 16, 1.0, False)
        assert q.is_contiguous()
        w = torch.einsum("bthd,bshd->bhts", q, k).tril()
        return (w @ v.transpose(1, 2)).transpose(1, 2).contiguous(), None

    ops = types.SimpleNamespace(
        chunk_linear_attn=lambda q, k, v, **_: (v + (q + k)[..., :1], None), fused_chunk_linear_attn=right
    )
    monkeypatch.setitem(sys.modules, "fla.ops.linear_attn", ops)
    monkeypatch.setattr(fla, "compiled", lambda function: function)
    monkeypatch.setattr(fla, "version", lambda: "0.6.0")
    monkeypatch.setattr(fla, "_TUNING_ROWS", 512)
    fla.tune.cache_clear()
    monkeypatch.setattr(plan.Line, "obstacle", lambda *given: None)
    monkeypatch.setitem(bench.FIRST_LENGTH, "cpu", 100)
    result = run(backends=["fla"], modes=["prefill", "train"], lengths=[100])
    assert [row["kernel"] for row in result.rows if row["backend"] == "fla"] == ["fused chunk"] * 2
    assert result.provenance["versions"]["fla-core"] == "0.6.0"
    assert lengths[0] == 256 and set(lengths) == {256, 100}  # it tunes itself on the first


@pytest.mark.parametrize("mechanism", ["window", "elu", "gla", "gated_deltanet"])
def test_grouped_heads_share_one_cache_or_state(mechanism):
    options = {"mechanisms": [mechanism], "modes": ["prefill", "train", "decode"], "lengths": [100]}
    grouped, apart = (run(heads=4, kv_heads=count, **options).rows for count in (2, None))
    assert {(row["status"], row["heads"], row["kv_heads"]) for row in grouped} == {("ok", 4, 2)}
    assert max(row["error"] for row in grouped) < 1e-5
    for a, b in zip(grouped, apart, strict=True):
        if a["mode"] == "decode":
            assert 2 * a["kept_bytes"] == b["kept_bytes"]
    assert grouped[0]["moved_bytes"] == (4 + 2 + 2 + 4) * 100 * 16 * 4  # q, k, v and the output in fp32


def test_points_appear_as_they_are_measured(monkeypatch):
    monkeypatch.setattr(throughput, "_REDRAW_SECONDS", -1)
    steps = list(throughput.steps(ThroughputConfig.parse(SMALL | {"lengths": [64, 128]})))
    assert [len(step.rows) for step in steps if not isinstance(step, Progress)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lengths": [0]}, "lengths must be at least"),
        ({"lengths": [10**9]}, "lengths must be at most"),
        ({"heads": 6, "kv_heads": 4}, "must be a multiple of kv_heads"),
        ({"call_seconds": "nan"}, "finite"),
        ({"mechanisms": ["mamba"]}, "mechanisms must be one of"),
        ({"mechanisms": ["taylor"], "dim": 256, "heads": 64}, "too many for taylor"),
        ({"mechanisms": list(MECHANISMS), "lengths": range(8, 40)}, "the limit is 600"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        ThroughputConfig.parse(options)


@pytest.mark.gpu
def test_on_a_gpu_decode_is_replayed_from_a_graph(monkeypatch):
    monkeypatch.undo()
    result = linlens.run("throughput", modes=["prefill", "decode"], lengths=[64, 1024], backends=["triton"])
    for row in result.rows:
        assert row["status"] == "ok", row
        assert row["timing"] == ("graph" if row["mode"] == "decode" else "eager"), row
        assert row["peak_bytes"] > 0


def test_a_lines_first_point_is_guarded_too(monkeypatch):
    monkeypatch.setattr(bench, "spare_bytes", lambda device: 2**27)
    monkeypatch.setattr(bench, "Inputs", lambda *given: pytest.fail("allocated"))
    rows = run(batch=1024, heads=256, dim=4, lengths=[64]).rows
    assert rows and all("of memory" in row["reason"] for row in rows)
