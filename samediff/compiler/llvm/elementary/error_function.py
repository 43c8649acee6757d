"""The error function and its complement."""

from samediff.compiler.llvm.elementary import avx512, coefficients
from samediff.compiler.llvm.elementary.exponential import coarse_part, exp, exp2
from samediff.compiler.llvm.elementary.floats import (
    at_most,
    nearest,
    polynomial,
    residual,
    width,
    with_sign_of,
)
from samediff.compiler.llvm.values import Value


def erf(x: Value) -> Value:
    a = at_most(abs(x), coefficients.ERF_IS_ONE[width(x)])
    return with_sign_of(x, _piecewise(a) if x.builder.target.has_avx512 else _near_or_far(a))


def _piecewise(a: Value) -> Value:
    """One polynomial around each of 16 evenly spaced points."""
    spacing = coefficients.ERF_IS_ONE[width(a)] / (avx512.TABLE_SIZE - 1)
    piece = nearest(a, 1 / spacing)
    rows = coefficients.ERF_PIECES[width(a)]
    chosen = [avx512.look_up(row, piece.steps, a.dtype) for row in rows]
    return polynomial(piece.value.fma(-spacing, a), chosen)


def _near_or_far(a: Value) -> Value:
    near = a.fma(polynomial(a * a, coefficients.ERF_NEAR[width(a)]), a)
    log2_of_erfc = polynomial(a - 1, coefficients.ERF_FAR[width(a)])
    coarse = coarse_part(log2_of_erfc)
    return (a < 1).select(near, 1 - exp2(coarse, log2_of_erfc - coarse.value))


def erfc(x: Value) -> Value:
    """e**(-a**2) * (1 + excess) / (1 + 2 * a) for a = |x|, where the excess is small and smooth."""
    a = at_most(abs(x), coefficients.ERFC_IS_ZERO[width(x)])
    square = a * a
    gaussian = exp(-square, residual(-a, a, square))
    excess = a / (a + 3) * polynomial(a / (a + 3) - 0.5, coefficients.ERFC[width(x)])
    tail = gaussian.fma(excess, gaussian) / a.fma(2, 1)
    return (x < 0).select(2 - tail, tail)
