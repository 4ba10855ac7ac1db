"""The walks of `forward.py` and `backward.py`, which differ only in their middle.

A multiprocessor holds one program, so nothing else hides its waits. Each product is started as early as it
can be, and fetching, fading and storing happen while the tensor cores are busy.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ...common import tiles
from ..pieces import place
from ..prepare import FACTORS, KEPT, READ, RECALL, WRITE
import os
LOAD, STORE = gl.constexpr(int(os.environ.get("LOAD", 1))), gl.constexpr(int(os.environ.get("STORE", 1)))
from . import parts
from .parts import C, D, add_product, await_products, by_column, left, multiply


@gluon.jit(do_not_specialize=["H", "N", "slots", "pieces", "span"])
def walk(
    q, k, recallers, scores, corrections, factors, kept,
    v, out, w, S, S_in, S_out, S_cuts, do, dv, wide_dv, dS, dS_in, dS_out, dS_cuts,
    maps, order, bounds, H, N, slots, pieces, span,
    SURVEY: gl.constexpr, BLOCKS: gl.constexpr, COPIES: gl.constexpr, BV: gl.constexpr, STAGES: gl.constexpr,
):  # fmt: skip
    program, j0 = gl.program_id(0) // COPIES // BLOCKS, gl.program_id(0) // COPIES % BLOCKS * BV
    piece = place(program, order, bounds, H, N, pieces, span)
    chunks = q, k, scores, corrections, factors, recallers, kept
    first_slot = tiles.first_slot(piece[0], piece[1], piece[2], piece[3], bounds, H, slots, C)
    if v is not None:  # noqa: SIM102 (this test is settled at compile time)
        if gl.program_id(0) % COPIES == 0:
            _walk(chunks, v, out, w, S, S_in, S_out, S_cuts, maps, piece, first_slot, j0, False, SURVEY, BV, STAGES)
    if do is not None:  # noqa: SIM102
        if gl.program_id(0) % COPIES == COPIES - 1:
            _walk(chunks, do, dv, None, dS, dS_in, dS_out, dS_cuts, None, piece, first_slot, j0, True, SURVEY, BV, STAGES)


@gluon.jit
def _walk(
    chunks, values, out, residuals, records, S_in, S_out, cuts, maps, piece, first_slot, j0,
    BACK: gl.constexpr, SURVEY: gl.constexpr, BV: gl.constexpr, STAGES: gl.constexpr,
):  # fmt: skip
    STATE: gl.constexpr = parts.summed(BV, D, BV // 16)
    TOKENS: gl.constexpr = parts.summed(BV, C, BV // 16)
    READS: gl.constexpr = BACK or out is not None
    DELTA: gl.constexpr = chunks[3] is not None
    row, batch, head, first, count, cut, opens, closes = piece
    outermost, innermost = (closes, opens) if BACK else (opens, closes)
    mapping, j0 = j0 >= D, j0 % D
    if (count >= 0) & ~(SURVEY & (innermost | outermost & mapping)):
        steps = gl.cdiv(count, C)
        ring = (
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, C], parts.TILE),
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, C], parts.TILE),
            gl.allocate_shared_memory(gl.float32, [STAGES, 4 * C], parts.FLAT),
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, BV], parts.TILE),
            gl.allocate_shared_memory(gl.bfloat16, [STAGES, C, D], parts.TILE),
            gl.allocate_shared_memory(gl.float32, [STAGES, D], parts.FLAT),
        )
        arrived = gl.allocate_shared_memory(gl.int64, [STAGES, 1], parts.mbarrier.MBarrierLayout())
        for stage in gl.static_range(STAGES):
            parts.mbarrier.init(arrived.index(stage), 1)
        here = batch, head, first, count, first_slot, j0, gl.where(mapping, count, 0)
        k_rows, v_rows = _stream(chunks[1], here, D, LOAD), _stream(values, here, BV, LOAD)
        streams = _stream(chunks[0], here, D, LOAD) if READS else k_rows, k_rows, v_rows, k_rows if chunks[5] is None else _stream(chunks[5], here, D, LOAD)
        for step in gl.static_range(STAGES - 1):
            _fetch(ring, arrived, step, step, chunks, streams, here, BACK, READS)
        WRITES: gl.constexpr = out is not None or residuals is not None
        if WRITES:
            results = _stream(residuals if out is None else out, here, BV, STORE)
        if records is not None and STORE:
            states = parts.tma.make_tensor_descriptor(
                records + first_slot * (D * D), [gl.maximum(steps, 1) * D, D], [D, 1], [BV, D], parts.TILE
            )
            record = gl.allocate_shared_memory(gl.bfloat16, [BV, D], parts.TILE)

        j, f = parts.indices(BV, D, STATE)
        S = gl.where(gl.where(mapping, j0, D) + j == f, 1.0, 0.0)
        if S_in is not None:  # noqa: SIM102 (this test is settled at compile time)
            if outermost:
                S = gl.load(S_in + row * (D * D) + (f * D + j0 + j))
        if cuts is not None:  # noqa: SIM102
            if ~outermost:
                S = gl.load(cuts + (cut + BACK) * (D * D) + (f * D + j0 + j))

        stage, spare, lap = 0, STAGES - 1, 0
        for step in range(steps):
            i = steps - 1 - step if BACK else step
            q_c, k_c, A, X = ring[0].index(stage), ring[1].index(stage), ring[2].index(stage), ring[3].index(stage)
            factors, v_c = ring[4].index(stage), ring[5].index(stage).permute((1, 0))
            S_c, recallers = left(S), k_c if chunks[5] is None else ring[6].index(stage)
            if LOAD:
                parts.mbarrier.wait(arrived.index(stage), lap)
            parts.await_copies(STAGES - 2)
            if BACK or DELTA:
                held = multiply(S_c, (k_c if BACK else recallers).permute((1, 0)), TOKENS)
            if READS:
                o = multiply(v_c, A, TOKENS) if BACK else multiply(S_c, q_c.permute((1, 0)), TOKENS)
            w = parts.widened(v_c, TOKENS)
            if chunks[6] is None:
                S_kept = parts.single(factors, KEPT, 0)
            if STORE:
                parts.tma.store_wait(0)
                parts.barrier()
            if records is not None:
                if STORE:
                    record.store(parts.bf16(S))
                    parts.publish()
                    parts.stream_out(states, [i * D + j0, 0], record)
                else:
                    parts.store((records + (first_slot + i) * (D * D) + j0 * D, D), 0, None, parts.shared(S))
            _fetch(ring, arrived, spare, step + STAGES - 1, chunks, streams, here, BACK, READS)
            S *= S_kept if chunks[6] is None else ring[7].index(stage).load(gl.SliceLayout(0, STATE))[None, :]

            if BACK:
                read = left(w * by_column(factors, READ, TOKENS))
                held, o = await_products(0, (held, o))
                w = o + held * by_column(factors, WRITE, TOKENS)
                if DELTA:
                    w = add_product(left(w), X, w)
                S = add_product(read, q_c, S)
                if DELTA:
                    w = await_products(1, (w,))
                    S = add_product(left(w * -by_column(factors, RECALL, TOKENS)), recallers, S)
                o = w
            else:
                if DELTA:
                    recall = by_column(factors, RECALL, TOKENS)
                    w -= await_products(READS + 0, (held,)) * recall
                    # Where keys are alike, sums of r and of w cancel, and must not be off by their rounding.
                    alike = READS and parts.single(factors, KEPT, 1) != 0
                    if alike:
                        w = tiles.shared_operand(w, "bf16").to(gl.float32)
                    w = add_product(left(w), X.permute((1, 0)), w)
                if READS:
                    read = by_column(factors, READ, TOKENS)
                    o = await_products(DELTA + 0, (o,)) * read
                write = by_column(factors, WRITE, TOKENS)
                if DELTA:
                    w = await_products(0, (w,))
                if READS and DELTA:  # noqa: SIM102
                    if alike:
                        rest = left(w - tiles.shared_operand(w, "bf16"))
                        o = await_products(0, (add_product(rest, A.permute((1, 0)), o),))
                if READS:
                    o = add_product(left(w), A.permute((1, 0)), o)
                S = add_product(left(w * write), k_c, S)
                if READS:
                    o = await_products(1, (o,))
            if WRITES:  # by way of the values' place, to be transposed
                v_c.store(parts.bf16(w if out is None else o))
                if STORE:
                    parts.publish()
                    parts.stream_out(results, [i * C, j0], ring[5].index(stage))
                else:
                    parts.store(results, i * C, count, ring[5].index(stage))
            S = await_products(0, (S,))
            wraps = stage == STAGES - 1
            stage, spare, lap = gl.where(wraps, 0, stage + 1), stage, lap ^ wraps
        if STORE:
            parts.tma.store_wait(0)

        if SURVEY:
            to = S_out
            if maps is not None:  # noqa: SIM102
                if mapping:
                    to = maps
            gl.store(to + (cut + 1 - BACK) * (D * D) + (f * D + j0 + j), S)
        elif S_out is not None:  # noqa: SIM102
            if innermost:
                gl.store(S_out + row * (D * D) + (f * D + j0 + j), S)


@gluon.jit
def _stream(view, here, WIDTH: gl.constexpr, TMA: gl.constexpr):
    """A piece's rows, for the copy engine. It reads zeros past the last, and writes nothing there."""
    pointer, stride = tiles.seek(view, here[0], here[1], here[2])
    if TMA:
        return parts.tma.make_tensor_descriptor(pointer, [gl.maximum(here[3], 1), D], [stride, 1], [C, WIDTH], parts.TILE)
    else:
        return pointer + (here[5] if WIDTH < D else 0), stride


@gluon.jit
def _fetch(ring, arrived, stage, step, chunks, streams, here, BACK: gl.constexpr, READS: gl.constexpr):
    """Start copying what a step needs into a stage of the ring."""
    _, _, _, count, first_slot, j0, skipped = here
    steps, signal = gl.cdiv(count, C), arrived.index(stage)
    if step < steps:
        i = steps - 1 - step if BACK else step
        if LOAD:
            parts.mbarrier.expect(signal, 2 * C * (D * (1 + READS + (chunks[5] is not None)) + ring[5].shape[2]))
            parts.stream_in(streams[1], [i * C, 0], signal, ring[1].index(stage))
            parts.stream_in(streams[2], [i * C + skipped, j0], signal, ring[5].index(stage))
            if READS:
                parts.stream_in(streams[0], [i * C, 0], signal, ring[0].index(stage))
            if chunks[5] is not None:
                parts.stream_in(streams[3], [i * C, 0], signal, ring[6].index(stage))
        else:
            parts.fetch(ring[1].index(stage), streams[1], i * C, count)
            parts.fetch(ring[5].index(stage), streams[2], i * C, count - skipped)
            if READS:
                parts.fetch(ring[0].index(stage), streams[0], i * C, count)
        parts.fetch_numbers(ring[4].index(stage), chunks[4] + (first_slot + i) * (FACTORS * C))
        if chunks[6] is not None:
            parts.fetch_numbers(ring[7].index(stage), chunks[6] + (first_slot + i) * D)
        for m in gl.static_range(2 if READS else 3, 3 if chunks[3] is None else 4):
            if chunks[6] is None:
                parts.fetch_triangle(ring[m].index(stage), chunks[m], first_slot + i)
            else:  # which the plain kernel prepared
                parts.fetch(ring[m].index(stage), (chunks[m] + (first_slot + i) * (C * C), C), 0, None)
    parts.commit()
