"""The kernel benchmark's measurements as Markdown tables."""

import json
import sys
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.hard_inputs import HARD
from benchmarks.kernel_jobs import GATED, HOST_CALLS, SHAPES, TODAY, Job, Shape

Row = dict[str, Any]
Line = dict[str, str]
_HOW = itemgetter("train", "layers", "threads")


class Run:
    def __init__(self, path: Path) -> None:
        self.rows = [json.loads(line) for line in path.read_text().splitlines()]
        self.about, self.rate = next((r["provenance"], r["rate"]) for r in self.rows if r["op"] == "copy")
        self.failed = [r for r in self.rows if "missing" in r]
        self.timed: dict[Job, list[Row]] = defaultdict(list)
        for row in self.rows:
            if "graph" in row:
                self.timed[Job.of(row)].append(row)

    def all(self, job: Job, library: str, bare: bool = False) -> list[Row]:
        rows = self.timed[job]
        return [r for r in rows if r["library"].startswith(library) and r["op"].startswith("bare") == bare]

    def fastest(self, job: Job, library: str, bare: bool = False) -> Row | None:
        return min(self.all(job, library, bare), key=lambda r: r["graph"], default=None)

    def floor(self, row: Row) -> float:
        return 1e3 * row["bytes"] / self.rate

    def race(self, job: Job) -> Line:
        ours, theirs = self.fastest(job, "linlens"), self.fastest(job, "fla-core")
        line = {"linlens": _ms(ours), "fla-core": _ms(theirs), "speed-up": "–"}
        if ours and theirs:
            eager = min(r["eager"] for r in self.all(job, "fla-core"))
            line["speed-up"] = f"{theirs['graph'] / ours['graph']:.2f} ({eager / ours['eager']:.1f})"
            line["speed-up"] += " †" * any(Job.of(r) == job for r in self.failed)
        line["floor"] = f"{self.floor(ours):.3f}" if ours else "–"
        column, scale, digits = ("peak", 2**-20, 0) if job.train else ("error", 1e3, 1)
        both = ", ".join(f"{scale * r[column]:.{digits}f}" for r in (ours, theirs) if r and column in r)
        return line | {"peak MiB" if job.train else "errors ×10⁻³": both or "–"}


def report(path: Path) -> str:
    run = Run(path)
    versions = [f"{name} {version}" for name, version in run.about["versions"].items()]
    versions += sorted({r["library"] for r in run.rows if r["library"].startswith("fla")})
    parts = [
        f"{run.about['device']}; {', '.join(versions)}; {run.about['date']}. "
        f"A copy moves {run.rate / 1e12:.2f} TB/s."
    ]
    today, gated = ([job for job in jobs if run.all(job, "linlens")] for jobs in (TODAY, GATED))
    tables = {
        "Today's layers, forward": [_named(job) | run.race(job) for job in today if not job.train],
        "Today's layers, training": [_named(job) | run.race(job) for job in today if job.train],
        "elu+1 with its normaliser, forward": [_textbook(run, Job("elu+1", shape)) for shape in SHAPES],
        "elu+1 with its normaliser, training": [
            {"B×N×H×D": str(shape)} | run.race(Job("elu+1", shape, train=True)) for shape in SHAPES
        ],
        "Gates at other shapes, forward": [_gated(run, shape) for shape in SHAPES if gated],
        "Decode": [_decode(run, r) for r in run.rows if r["op"] == "decode"],
        "Host time": _host(run),
        "Hard inputs": [_hard(run, name) for name in HARD if any(r["op"] == "hard" for r in run.rows)],
    }
    for title, lines in tables.items():
        parts += [f"### {title}", _table(lines)] if lines else []
    if run.failed:
        warning = "† One of the job's ops failed. Had it been fla-core's fastest, the speed-up would be less."
        parts += ["### Failed ops", warning, "\n".join(map(_failure, run.failed))]
    return "\n\n".join(parts)


def _failure(row: Row) -> str:
    job, cause = Job.of(row), row["missing"].partition(": ")[2]
    return f"- {row['library']}, {job.layer}{' training' * job.train}, {row['op']}, {job.shape}: {cause}"


def _named(job: Job) -> Line:
    return {"Layer": job.layer, "B×N×H×D": str(job.shape)}


def _textbook(run: Run, job: Job) -> Line:
    others = {"fla-core bare": run.fastest(job, "fla-core", bare=True), "cuDNN": run.fastest(job, "cuDNN")}
    return {"B×N×H×D": str(job.shape)} | run.race(job) | {name: _ms(row) for name, row in others.items()}


def _gated(run: Run, shape: Shape) -> Line:
    line = {"B×N×H×D": str(shape)}
    for job in (job for job in GATED if job.shape == shape):
        race = run.race(job)
        line[job.layer] = race["linlens"]
    return line | {name: race[name] for name in ("fla-core", "speed-up", "floor")}


def _decode(run: Run, row: Row) -> Line:
    times = {"linlens µs": row["graph"], "eager µs": row["eager"], "floor µs": run.floor(row)}
    return _named(Job.of(row)) | {k: f"{1e3 * ms:.1f}" for k, ms in times.items()}


def _host(run: Run) -> list[Line]:
    rows = [r for r in run.rows if r["op"] == "host"]
    return [
        {"µs": name} | {r["layer"]: f"{1e3 * r['host']:.0f}" for r in rows if _HOW(r) == call}
        for name, call in HOST_CALLS.items()
    ]


def _hard(run: Run, name: str) -> Line:
    line = {"Errors ×10⁻³": name}
    for short, dtype in (("bf16", "bfloat16"), ("fp16", "float16")):
        rows = [r for r in run.rows if r["op"] == "hard" and (r["input"], r["dtype"]) == (name, dtype)]
        for column, title in (("error", "output"), ("gradient", "gradients")):
            line[f"{short} {title}"] = ", ".join(f"{1e3 * r[column]:.1f}" for r in rows)
    return line


def _ms(row: Row | None) -> str:
    return f"{row['graph']:.3f}" if row else "–"


def _table(lines: list[Line]) -> str:
    """A cell that was not measured is a dash, and a column of dashes is left out."""
    columns = [name for name in lines[0] if any(line.get(name, "–") != "–" for line in lines)]
    cells = [columns, *([line.get(name, "–") for name in columns] for line in lines)]
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([header, "|---" * len(columns) + "|", *rows])


if __name__ == "__main__":
    print(report(Path(sys.argv[1])))
