"""Logarithms, from x = (1 + f) * 2**e and log(1 + f) = 2 * arctanh(s), where s = f / (2 + f)."""

from samediff.compiler.llvm.elementary import coefficients
from samediff.compiler.llvm.elementary.floats import polynomial, residual, width, with_sign_of
from samediff.compiler.llvm.elementary.scaling import decompose, two_to
from samediff.compiler.llvm.values import Value


def log(x: Value) -> Value:
    m, e = decompose(x)
    return _log_of_parts(m - 1, e)


def log1p(x: Value) -> Value:
    return with_sign_of(x, _log_of_parts(*_parts_of_one_plus(x)))


def log1p_or_log_of_twice(x: Value, is_huge: Value) -> Value:
    """log(1 + x), or log(2 * x) where x is so huge that the 1 is lost."""
    f, e = _parts_of_one_plus(x)
    return _log_of_parts(f, is_huge.select(e + 1, e))


def _parts_of_one_plus(x: Value) -> tuple[Value, Value]:
    m, e = decompose(x + 1)
    f, factor = m - 1, two_to(-e)
    # For |e| <= 1 the rounding of x + 1 would show, so f comes from x itself, unless it is NaN.
    return (abs(e + f) < 1.5).select(x.fma(factor, factor - 1), f), e


def _log_of_parts(f: Value, e: Value) -> Value:
    ln2_high, ln2_low = coefficients.SHORT_LN2[width(f)]
    s = f / (f + 2)
    z = s * s
    # 2 * s = f - s * f, which leaves the division's rounding in a small term.
    small = s.fma(z.fma(polynomial(z, coefficients.LOG[width(f)]), -f), e * ln2_low)
    return e.fma(ln2_high, f + small)


def extended_log2(x: Value) -> tuple[Value, Value]:
    """log2(x) as a sum of two floats, good to about 12 bits more than one float holds.

    The second is meaningless unless the first is finite.
    """
    m, e = decompose(x)
    f, reciprocal = m - 1, 1 / (m + 1)
    s = f * reciprocal
    s_low = residual(-s, f, s.fma(-2, f)) * reciprocal
    z = s * s
    z_low = residual(s, s, -z)

    # log2(m) = s * (linear + z * (cubic + z * tail))
    linear, linear_low = coefficients.LOG2_LINEAR[width(x)]
    cubic, cubic_low = coefficients.LOG2_CUBIC[width(x)]
    tail = polynomial(z, coefficients.LOG2_TAIL[width(x)])
    inner = z.fma(tail, cubic)
    inner_low = z.fma(tail, cubic - inner) + cubic_low
    outer = z.fma(inner, linear)
    outer_low = z.fma(inner_low, z_low.fma(inner, residual(z, inner, linear - outer) + linear_low))
    high = s * outer
    slope = polynomial(z, (linear, linear, linear))
    low = s_low.fma(slope, s.fma(outer_low, residual(s, outer, -high)))

    total = e + high
    return total, e - total + high + low
