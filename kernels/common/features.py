"""The feature maps that the kernels fuse. `PHI` is "elu", "relu" or "identity".

Padding loads as 0, but elu(0) + 1 is 1. So a tile that is summed into a state is masked after φ. The tile
that reads the state need not be: its padding meets only zeros.
"""

import triton
import triton.language as tl

from . import tiles

# φ = max(x + 1, min(exp x, 1)) for two bf16 numbers in $1. $2 holds their 1s, or 0 for padding. The bits are
# those of fp32 φ rounded once: exp is taken in fp32, and x + 1 is exact before it is rounded.
ELU_PAIR = tl.constexpr("""{
    .reg .b32 low, high, e, unit;
    shl.b32 low, $1, 16;                and.b32 high, $1, 0xffff0000;
    mul.f32 low, low, 0f3FB8AA3B;       mul.f32 high, high, 0f3FB8AA3B;
    ex2.approx.ftz.f32 low, low;        ex2.approx.ftz.f32 high, high;
    cvt.rn.bf16x2.f32 e, high, low;     min.bf16x2 e, e, $2;
    mov.b32 unit, 0x3f803f80;           fma.rn.bf16x2 low, $1, unit, $2;
    max.NaN.bf16x2 $0, e, low;
}""")


@triton.jit
def phi(x, real, PHI: tl.constexpr):
    """φ(x) in fp32, and 0 outside the mask `real`, if there is one."""
    x = x.to(tl.float32)
    if PHI == "relu":
        x = tl.where(x < 0, 0.0, x)
    elif PHI == "elu":
        exponent = x * tiles.LOG2_E
        if tiles.INTERPRETED:  # NumPy warns of the overflow in the branch that is not taken
            exponent = tl.where(x > 0, 0.0, exponent)
        if real is not None:  # free: the multiply becomes a multiply-add
            exponent += tl.where(real, 0.0, -float("inf"))
        x = tl.where(x > 0, x + 1, tl.exp2(exponent))
    return x


@triton.jit
def gradient(of_features, features, PHI: tl.constexpr):
    """The gradient of x from that of φ(x). For elu + 1 the slope is min(φ, 1)."""
    if PHI == "relu":
        of_features = tl.where(features > 0, of_features, 0.0)
    elif PHI == "elu":
        of_features *= tl.minimum(features, 1.0)
    return of_features


@triton.jit
def load(rows, n, live, f, F: tl.constexpr, PHI: tl.constexpr):
    """A chunk's features in fp32, masked."""
    pointers, mask = tiles.tile(rows, n, live, f, F)
    return phi(tl.load(pointers, mask, 0), mask, PHI)


@triton.jit
def readers(rows, n, live, f, F: tl.constexpr, PHI: tl.constexpr, PRECISION: tl.constexpr):
    """A chunk's features as the operand that reads the state."""
    x = tiles.load(rows, n, live, f, F)
    if PHI == "elu" and PRECISION == "bf16" and not tiles.INTERPRETED:
        return tl.inline_asm_elementwise(
            ELU_PAIR, "=r,r,r", [x, tl.full(x.shape, 1, x.dtype)], x.dtype, True, 2
        )
    else:
        return tiles.operand(x if PHI == "identity" else phi(x, None, PHI), PRECISION)


@triton.jit
def writers(rows, n, live, f, F: tl.constexpr, PHI: tl.constexpr, PRECISION: tl.constexpr):
    """A chunk's features as the operand that is summed into the state: masked, and a `shared_operand`."""
    pointers, mask = tiles.tile(rows, n, live, f, F)
    x = tl.load(pointers, mask, 0)
    if PHI == "elu" and PRECISION == "bf16" and not tiles.INTERPRETED:
        ones = tl.where(mask, 1.0, 0.0).to(x.dtype)
        return tl.inline_asm_elementwise(ELU_PAIR, "=r,r,r", [x, ones], x.dtype, False, 2)
    else:
        return tiles.shared_operand(x if PHI == "identity" else phi(x, mask, PHI), PRECISION)
