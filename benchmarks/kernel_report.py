"""The kernel benchmark's measurements as Markdown tables."""

import json
import sys
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.hard_inputs import HARD
from benchmarks.kernel_jobs import (
    BATCHED,
    DECODE,
    GATED,
    HOST_CALLS,
    LIBRARIES,
    LONG,
    PACKED,
    PEERS,
    RAGGED,
    SHAPES,
    TEXTBOOK,
    TODAY,
    Job,
    Shape,
)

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
            if "kernel" in row:
                self.timed[Job.of(row)].append(row)

    def fastest(self, job: Job, *libraries: str, bare: bool = False) -> Row:
        """The libraries' op with the least kernel time, but with the least wall time of any. Or empty."""
        rows = [
            r for r in self.timed[job] if r["library"] in libraries and r["op"].startswith("bare") == bare
        ]
        return min(rows, key=itemgetter("kernel")) | {"wall": min(r["wall"] for r in rows)} if rows else {}

    def lacking(self) -> list[str]:
        """For each library that has no time for some of its jobs, how many."""
        counts = {
            name: (sum(not self.fastest(job, name) for job in library.jobs), len(library.jobs))
            for name, library in LIBRARIES.items()
        }
        return [f"{lacks} of {name}'s {jobs} jobs" for name, (lacks, jobs) in counts.items() if lacks]

    def floor(self, row: Row) -> Row:
        return {"kernel": 1e3 * row["bytes"] / self.rate} if row else {}

    def race(self, job: Job) -> Line:
        rows = {library: self.fastest(job, library) for library in ("linlens", *PEERS)}
        ours, theirs = rows["linlens"], self.fastest(job, *PEERS)
        line = {library: _times(row) for library, row in rows.items()} | {"speed-up": _ratio(theirs, ours)}
        if ours and theirs:
            line["speed-up"] += f" ({theirs['wall'] / ours['wall']:.1f})"
            line["speed-up"] += " †" * any(Job.of(r) == job for r in self.failed)
        column, scale, digits = ("peak", 2**-20, 0) if job.train else ("error", 1e3, 1)
        each = ", ".join(f"{scale * row[column]:.{digits}f}" for row in rows.values() if row)
        return line | {
            "floor": _times(self.floor(ours)),
            "peak MiB" if job.train else "errors ×10⁻³": each or "–",
        }


def report(path: Path) -> str:
    run = Run(path)
    machine = {name: run.about["versions"][name] for name in ("python", "torch")}
    versions = [_versions(r["library"], **r["versions"]) for r in run.rows if r.get("versions")]
    parts = [
        "; ".join([run.about["device"], _listed(machine), *versions, run.about["date"]])
        + f". A copy moves {run.rate / 1e12:.2f} TB/s."
    ]
    if lacking := run.lacking():
        parts.append(f"**This run is not whole.** It lacks {' and '.join(lacking)}.")
    tables = {
        "Today's layers, forward": [_named(job) | run.race(job) for job in TODAY if not job.train],
        "Today's layers, training": [_named(job) | run.race(job) for job in TODAY if job.train],
        "elu+1 with its normaliser, forward": [_textbook(run, j) for j in TEXTBOOK + RAGGED if not j.train],
        "elu+1 with its normaliser, training": [
            {"B×N×H×D": str(job.shape)} | run.race(job) for job in TEXTBOOK if job.train
        ],
        "Gates at other shapes, forward": [_gated(run, shape) for shape in SHAPES],
        "Packed batches": [_packed(run, job) for job in PACKED if not job.train],
        "Decode": [_decode(run, job) for job in DECODE],
        "Host time": _host(run),
        "Hard inputs": [_hard(run, name) for name in HARD],
    }
    for title, lines in tables.items():
        parts += [f"### {title}", _table(lines)]
    if run.failed:
        warning = "† One of the job's ops failed. Had it been the peers' fastest, the speed-up would be less."
        parts += ["### Failed ops", warning, "\n".join(map(_failure, run.failed))]
    return "\n\n".join(parts)


def _versions(library: str, **found: str) -> str:
    own, *others = found
    return f"{library} {found[own]} with {_listed({name: found[name] for name in others})}"


def _listed(versions: dict[str, str]) -> str:
    return " and ".join(f"{name} {version}" for name, version in versions.items())


def _failure(row: Row) -> str:
    job, cause = Job.of(row), row["missing"].partition(": ")[2]
    work = f"{job.layer}{' packed' * job.packed}{' training' * job.train}"
    return f"- {row['library']}, {work}, {row['op']}, {job.shape}: {cause}"


def _named(job: Job) -> Line:
    return {"Layer": job.layer, "B×N×H×D": str(job.shape)}


def _textbook(run: Run, job: Job) -> Line:
    ours = run.fastest(job, "linlens")
    return (
        {"B×N×H×D": str(job.shape)}
        | run.race(job)
        | {
            "linlens ÷ floor": _ratio(ours, run.floor(ours)),
            "fla-core bare": _times(run.fastest(job, "fla-core", bare=True)),
            "cuDNN": _times(run.fastest(job, "cuDNN")),
        }
    )


def _gated(run: Run, shape: Shape) -> Line:
    line = {"B×N×H×D": str(shape)}
    for job in (job for job in GATED if job.shape == shape):
        race = run.race(job)
        line[job.layer] = race["linlens"]
    return line | {name: race[name] for name in (*PEERS, "speed-up", "floor")}


def _packed(run: Run, forward: Job) -> Line:
    line = {"Layer": forward.layer}
    for title, job in (("forward", forward), ("training", forward._replace(train=True))):
        packed = run.fastest(job, "linlens")
        line[title] = _times(packed)
        for shape in (LONG, BATCHED):
            unpacked = run.fastest(job._replace(shape=shape, packed=False), "linlens")
            line[f"{title} ÷ {shape.B}×{shape.N}"] = _ratio(packed, unpacked)
    return line


def _decode(run: Run, job: Job) -> Line:
    rows = {row["op"]: row for row in run.timed[job]}
    new, pool = rows.get("linlens", {}), rows.get("pool", {})
    times = {"new states, µs": new, "in a pool, µs": pool, "floor, µs": run.floor(new)}
    line = _named(job) | {name: _times(row, 1e3, 1) for name, row in times.items()}
    return line | {"pool ÷ floor": _ratio(pool, run.floor(pool))}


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
            line[f"{short} {title}"] = ", ".join(f"{1e3 * r[column]:.1f}" for r in rows) or "–"
    return line


def _times(row: Row, scale: float = 1, digits: int = 3) -> str:
    """Kernel time, and wall time in brackets."""
    wall = f" ({scale * row['wall']:.{digits - 1}f})" if "wall" in row else ""
    return f"{scale * row['kernel']:.{digits}f}{wall}" if row else "–"


def _ratio(row: Row, base: Row) -> str:
    return f"{row['kernel'] / base['kernel']:.2f}" if row and base else "–"


def _table(lines: list[Line]) -> str:
    """A cell that was not measured is a dash, and a column of dashes is left out."""
    columns = [name for name in lines[0] if any(line.get(name, "–") != "–" for line in lines)]
    cells = [columns, *([line.get(name, "–") for name in columns] for line in lines)]
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([header, "|---" * len(columns) + "|", *rows])


if __name__ == "__main__":
    print(report(Path(sys.argv[1])))
