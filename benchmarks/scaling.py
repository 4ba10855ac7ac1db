"""Does the chunked form's time and memory grow linearly? Ten times the tokens should cost ten times as much.

python -m benchmarks.scaling [--device cpu] [--heads 4]
"""

import argparse
import math
import statistics

import linlens
from linlens.core.runs import units
from linlens.core.runs.result import Row

LENGTHS = (16_384, 32_768, 65_536, 131_072, 163_840)


def exponent(rows: list[Row], column: str) -> float:
    """The slope of `column` against length on log axes: 1 is linear and 2 is quadratic."""
    lengths, values = ([math.log(row[key]) for row in rows] for key in ("length", column))
    return statistics.linear_regression(lengths, values).slope


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--heads", type=int, default=4)
    options = vars(parser.parse_args())
    # Only the chunk-size mode leaves out softmax, which would take minutes at these lengths on a CPU.
    options |= {"modes": ["chunks"], "chunks": [128], "backends": ["torch"], "batch": 1, "call_seconds": 10}
    print(f"{'tokens':>8} {'median':>9} {'10% to 90%':>20} {'peak':>9} {'error':>8}")
    rows = []
    for length in LENGTHS:
        result = linlens.run("throughput", chunk_length=length, **options)
        (row,) = result.rows
        if row["status"] != "ok":
            raise SystemExit(f"{length:,} tokens {row['status']}: {row['reason']}")
        rows.append(row)
        median, low, high = (units.duration(row[key]) for key in ("ms", "ms_low", "ms_high"))
        peak = units.size(row["peak_bytes"])
        print(f"{length:>8,} {median:>9} {f'{low} to {high}':>20} {peak:>9} {row['error']:>8.1e}")
    for name, column in {"time": "ms", "memory": "peak_bytes"}.items():
        growth = rows[-1][column] / rows[0][column]
        print(f"{name}: {growth:.1f} times for 10 times the tokens; exponent {exponent(rows, column):.2f}")
    print(f"{result.provenance['device']}, {result.provenance['dtype']}")


if __name__ == "__main__":
    main()
