"""A row for each mechanism, mode, backend and length."""

from collections.abc import Collection

from ...runs import Row
from ..declaration import Declaration, record


def _thinned(rows: list[Row], picked: Collection[str]) -> list[Row]:
    """Of a kernel's lines, those in the backends that were picked. Failing that, several get one each."""
    caches = {row["mechanism"] for row in rows if row["form"] == "parallel" and row["mode"] != "forms"}
    if backends := {row["backend"] for row in rows} & set(picked):
        return [row for row in rows if row["mechanism"] in caches or row["backend"] in backends]
    timed = [row for row in rows if row["mechanism"] in set(picked) - caches and row["status"] == "ok"]
    if len({row["mechanism"] for row in timed}) < 2:
        return rows
    first = {(row["mechanism"], row["mode"]): row["backend"] for row in timed[::-1] if row["mode"] != "forms"}
    return [row for row in rows if first.get((row["mechanism"], row["mode"])) in (None, row["backend"])]


DECLARATION = Declaration(
    rows=record(
        "mode backend form kernel status reason timing",
        "chunk batch heads kv_heads dim length ms ms_low ms_high samples eager_ms host_ms tokens_per_second "
        "floor_ms floor_share error peak_bytes kept_bytes moved_bytes",
    ),
    arrays={"copy_bytes_per_second": float},
    lines=("mode", "backend", "form", "batch", "heads", "dim"),
    most={"mode": 8, "dim": 16},
    telling=lambda config: ("softmax", "elu", "delta", "gated_deltanet"),
    variant="backend",
    thinned=_thinned,
    timed=lambda config: True,
    gpu_seconds=40,
    autograd=True,
)
