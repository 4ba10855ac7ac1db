"""The kernel benchmark's measurements as Markdown tables."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.kernel_jobs import JOBS, SHAPES, Shape, floor_bytes

Row = dict[str, Any]


def report(path: Path) -> str:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    about, rate = next((r["provenance"], r["rate"]) for r in rows if r["job"] == "copy")
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    parts = [f"{about['device']}; {versions}; {about['date']}. A copy moves {rate / 1e12:.2f} TB/s."]
    for job in JOBS:
        lines = [
            _line(job, shape, [r for r in rows if r["job"] == job and "graph" in r], rate) for shape in SHAPES
        ]
        parts += [f"### {job.capitalize()}", _table(lines)]
    decode = [
        {
            "B×H×N×D": _name(r["shape"]),
            "floor µs": f"{1e6 * r['bytes'] / rate:.1f}",
            "graph µs": f"{1e3 * r['graph']:.1f}",
            "eager µs": f"{1e3 * r['eager']:.1f}",
            "× floor": f"{r['graph'] / (1e3 * r['bytes'] / rate):.2f}",
        }
        for r in rows
        if r["job"] == "decode"
    ]
    host = [
        {"job": r["of"], "B×H×N×D": _name(r["shape"]), "host µs": f"{1e3 * r['host']:.0f}"}
        for r in rows
        if r["job"] == "host"
    ]
    parts += ["### Decode", _table(decode), "### Host time", _table(host)]
    missing = [
        f"- {r['library']}, {r['job']}, {_name(r['shape'])}: {r['missing']}" for r in rows if "missing" in r
    ]
    return "\n\n".join(parts + (["### Not measured", "\n".join(missing)] if missing else []))


def _line(job: str, shape: Shape, rows: list[Row], rate: float) -> dict[str, str]:
    def fastest(library: str, bare: bool = False) -> Row | None:
        found = (r for r in rows if r["library"].startswith(library) and r["op"].startswith("bare") == bare)
        return min((r for r in found if tuple(r["shape"]) == shape), key=lambda r: r["graph"], default=None)

    ours, theirs, floor = fastest("linlens"), fastest("fla-core"), 1e3 * floor_bytes(shape) / rate
    line = {"B×H×N×D": _name(shape), "linlens": _times(ours), "fla-core": _times(theirs)}
    line["speed-up"] = "–"
    if ours and theirs:
        line["speed-up"] = f"{theirs['graph'] / ours['graph']:.1f} ({theirs['eager'] / ours['eager']:.1f})"
    line["errors ×10⁻³"] = ", ".join(f"{1e3 * r['error']:.1f}" if r else "–" for r in (ours, theirs))
    if job == "forward":
        line |= {"floor": f"{floor:.3f}", "× floor": f"{ours['graph'] / floor:.2f}" if ours else "–"}
        line |= {"fla-core bare": _times(fastest("fla-core", bare=True)), "cuDNN": _times(fastest("cuDNN"))}
    return line


def _times(row: Row | None) -> str:
    return f"{row['graph']:.3f} ({row['eager']:.3f})" if row else "–"


def _name(shape: Shape) -> str:
    return "×".join(map(str, shape))


def _table(lines: list[dict[str, str]]) -> str:
    cells = [list(lines[0]), ["---"] * len(lines[0]), *(line.values() for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


if __name__ == "__main__":
    print(report(Path(sys.argv[1])))
