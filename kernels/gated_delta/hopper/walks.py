"""`gated_delta/walks.py`. The two directions differ only in the middle of a step, and share the rest.

A multiprocessor holds one program, so nothing else hides its waits. Each product is started as early as it
can be, and fetching, fading and storing happen while the tensor cores are busy.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...common import tiles
from ..pieces import leg, place
from ..prepare import FACTORS, KEPT, READ, RECALL, WRITE
from . import parts
from .parts import C, D, add_product, await_products, by_column, left, multiply


@gluon.jit(do_not_specialize=["H", "N", "slots", "pieces", "span"])
def walk(
    readers, writers, recallers, scores, corrections, factors, kept,
    v, out, w, S, S_in, S_out, S_cuts, do, dv, wide_dv, dS, dS_in, dS_out, dS_cuts,
    maps, order, bounds, H, N, slots, pieces, span,
    SURVEY: gl.constexpr, BLOCKS: gl.constexpr, COPIES: gl.constexpr, BV: gl.constexpr, STAGES: gl.constexpr,
):  # fmt: skip
    program, j0 = gl.program_id(0) // COPIES // BLOCKS, gl.program_id(0) // COPIES % BLOCKS * BV
    row, batch, head, first, count, cut, opens, closes = place(program, order, bounds, H, N, pieces, span)
    mapping, j0 = j0 >= D, j0 % D
    if (count < 0) | SURVEY & (opens if v is None else closes | opens & mapping):
        return
    first_slot = tiles.first_slot(row, batch, head, first, bounds, H, slots, C)
    here = batch, head, first, count, first_slot, j0, gl.where(mapping, 0, count)
    chunks, steps = (readers, writers, recallers, scores, corrections, factors, kept), gl.cdiv(count, C)
    j, f = parts.indices(BV, D, parts.summed(BV, D, BV // 16))
    cells = f * D + j0 + j

    if v is not None:  # noqa: SIM102 (this test is settled at compile time)
        if (do is None) | (gl.program_id(0) % 2 == 0):
            state = gl.where(gl.where(mapping, j0, D) + j == f, 1.0, 0.0)
            state = _entering(_entering(state, S_in, row, opens, cells), S_cuts, cut, ~opens, cells)
            start, stop, last = 0, steps, True
            if do is None and COPIES == 2:
                start, stop, last = leg(steps)
                state = _steps(state, chunks, v, None, None, here, 0, start, False, False, STAGES, True)
            results = w if out is None else out
            state = _steps(state, chunks, v, results, S, here, start, stop, False, out is not None, STAGES)
            if SURVEY:
                gl.store(gl.where(mapping, maps, S_out) + (cut + 1) * (D * D) + cells, state)
            elif S_out is not None:  # noqa: SIM102
                if closes & last:
                    gl.store(S_out + row * (D * D) + cells, state)
    if do is not None:  # noqa: SIM102
        if gl.program_id(0) % COPIES == COPIES - 1:
            d_state = _entering(0.0 * cells, dS_in, row, closes, cells)
            d_state = _entering(d_state, dS_cuts, cut + 1, ~closes, cells)
            d_state = _steps(d_state, chunks, do, dv, dS, here, 0, steps, True, True, STAGES)
            if dS_out is not None:  # noqa: SIM102
                if opens | SURVEY:
                    gl.store(dS_out + (cut if SURVEY else row) * (D * D) + cells, d_state)


@gluon.jit
def _entering(S, states, index, applies, cells):
    if states is not None:  # noqa: SIM102 (this test is settled at compile time)
        if applies:
            S = gl.load(states + index * (D * D) + cells)
    return S


@gluon.jit
def _steps(
    S, chunks, values, results, records, here, start, stop,
    BACK: gl.constexpr, READS: gl.constexpr, STAGES: gl.constexpr, FIRST_LEG: gl.constexpr = False,
):  # fmt: skip
    """Sᵀ after these steps. `results` gets dv backwards, else o if the walk READS, and else w."""
    BV: gl.constexpr = S.shape[0]
    TOKENS: gl.constexpr = parts.summed(BV, C, BV // 16)
    DELTA: gl.constexpr = chunks[4] is not None
    # Fetching delays the products after it, so it goes last, unless that leaves the copies too little time.
    FETCH_EARLY: gl.constexpr = FIRST_LEG or STAGES == 2
    count, first_slot, j0 = here[3], here[4], here[5]
    ring = (  # as `chunks`, and the values
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, C], parts.TILE),
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, C], parts.TILE),
        gl.allocate_shared_memory(gl.float32, [STAGES, 4 * C], parts.FLAT),
        gl.allocate_shared_memory(gl.float32, [STAGES, D], parts.FLAT),
        gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, BV], parts.TILE),
    )
    parts.barrier()  # a relay's second leg takes over the memory of its first
    for ahead in gl.static_range(STAGES - 1):
        _fetch(ring, ahead, start + ahead, stop, chunks, values, here, BACK, READS)

    # Counted, since `step % STAGES` would give each address a counter of its own.
    stage, spare = 0, STAGES - 1
    for step in range(start, stop):
        i = stop - 1 - step if BACK else step
        q, k, A, X = ring[0].index(stage), ring[1].index(stage), ring[3].index(stage), ring[4].index(stage)
        recallers, by = k if chunks[2] is None else ring[2].index(stage), ring[5].index(stage)
        S_c, v = left(S), ring[7].index(stage).permute((1, 0))
        parts.await_copies(STAGES - 2)
        if BACK or DELTA:
            held = multiply(S_c, (k if BACK else recallers).permute((1, 0)), TOKENS)
        if READS:
            o = multiply(v, A, TOKENS) if BACK else multiply(S_c, q.permute((1, 0)), TOKENS)
        # What is needed next is read before the fetch, or it would queue behind it.
        w, soon = parts.widened(v, TOKENS), by_column(by, WRITE if BACK else RECALL, TOKENS)
        if records is not None:
            parts.store((records + (first_slot + i) * (D * D) + j0 * D, D), 0, None, parts.shared(S))
        if chunks[6] is None:
            S *= parts.single(by, KEPT, 0)
        else:
            S *= ring[6].index(stage).load(gl.SliceLayout(0, S.type.layout))[None, :]
        if FETCH_EARLY:
            _fetch(ring, spare, step + STAGES - 1, stop, chunks, values, here, BACK, READS)

        if BACK:
            held, o = await_products(0, (held, o))
            o += held * soon
            if DELTA:
                o = add_product(left(o), X, o)
            S = add_product(left(w * by_column(by, READ, TOKENS)), q, S)
            if DELTA:
                o = await_products(1, (o,))
                S = add_product(left(o * -by_column(by, RECALL, TOKENS)), recallers, S)
        else:
            if DELTA:
                w -= await_products(READS + 0, (held,)) * soon
                # Where keys are alike, sums of r and of w cancel, and must not be off by their rounding.
                alike = READS and parts.single(by, KEPT, 1) != 0
                if alike:
                    w = tiles.shared_operand(w, "bf16").to(gl.float32)
                w = add_product(left(w), X.permute((1, 0)), w)
            write = by_column(by, WRITE, TOKENS)
            if READS:
                o = by_column(by, READ, TOKENS) * await_products(1, (o,))
            if DELTA:
                w = await_products(0, (w,))
            if READS:
                if alike:
                    rest = left(w - tiles.shared_operand(w, "bf16"))
                    o = await_products(0, (add_product(rest, A.permute((1, 0)), o),))
                o = add_product(left(w), A.permute((1, 0)), o)
            S = add_product(left(w * write), k, S)
        if not FETCH_EARLY:
            _fetch(ring, spare, step + STAGES - 1, stop, chunks, values, here, BACK, READS)
        if not BACK:
            o = await_products(1, (o,)) if READS else w

        if results is not None:  # transposed on its way through the values' place
            v.store(parts.bf16(o))
            parts.store(_columns(results, here), i * C, count, ring[7].index(stage))
        S = await_products(0, (S,))
        stage, spare = gl.where(stage == STAGES - 1, 0, stage + 1), stage
    return S


@gluon.jit
def _columns(view, here):
    pointer, stride = tiles.seek(view, here[0], here[1], here[2])
    return pointer + here[5], stride


@gluon.jit
def _fetch(ring, stage, step, stop, chunks, values, here, BACK: gl.constexpr, READS: gl.constexpr):
    """Start copying what a step needs into a stage of the ring."""
    batch, head, first, count, first_slot, _, valued = here
    if step < stop:
        i = stop - 1 - step if BACK else step
        slot = first_slot + i
        parts.fetch(ring[7].index(stage), _columns(values, here), i * C, valued)
        for n in gl.static_range(0 if READS else 1, 2 if chunks[2] is None else 3):
            parts.fetch(ring[n].index(stage), tiles.seek(chunks[n], batch, head, first), i * C, count)
        for n in gl.static_range(3 if READS else 4, 4 if chunks[4] is None else 5):
            if chunks[6] is None:
                parts.fetch_triangle(ring[n].index(stage), chunks[n], slot)
            else:  # a gate on each feature, which the plain kernel prepares
                parts.fetch(ring[n].index(stage), (chunks[n] + slot * (C * C), C), 0, None)
        parts.fetch_numbers(ring[5].index(stage), chunks[5] + slot * (FACTORS * C))
        if chunks[6] is not None:
            parts.fetch_numbers(ring[6].index(stage), chunks[6] + slot * D)
    parts.commit()
