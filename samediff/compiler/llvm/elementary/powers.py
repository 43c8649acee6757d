"""Powers and hypotenuses."""

from math import inf, nan

from samediff.compiler.llvm.elementary.exponential import coarse_part, precise_exp2
from samediff.compiler.llvm.elementary.floats import (
    bits,
    clamp,
    format_of,
    residual,
    sign_bit,
    sqrt,
)
from samediff.compiler.llvm.elementary.logarithm import extended_log2
from samediff.compiler.llvm.values import Value


def power(base: Value, exponent: Value) -> Value:
    """2**(exponent * log2(|base|)), with a sign.

    The operands meet as late as they can, so that the work on either one alone can leave a loop.
    """
    high, low = extended_log2(abs(base))
    limit = format_of(base).beyond_exponents
    product = exponent * high
    coarse = coarse_part(clamp(product, -limit, limit))
    rest = exponent.fma(low, residual(exponent, high, -coarse.value))
    magnitude = precise_exp2(coarse, (abs(product) > limit).select(0, rest))
    magnitude = ((abs(base) == 1) | (exponent == 0)).select(1, magnitude)

    has_no_roots = (base < 0) & (base > -inf)
    if_fractional = has_no_roots.select(bits(base.like(nan)), 0)
    if_whole = _is_fractional(exponent * 0.5).select(sign_bit(base), 0)
    sign_or_nan = _is_fractional(exponent).select(if_fractional, if_whole)
    return (bits(magnitude) | sign_or_nan).view(base.dtype)


def _is_fractional(x: Value) -> Value:
    """True for NaN, and false for infinities."""
    return x.builder.intrinsic("floor", x) != x


def hypot(x: Value, y: Value) -> Value:
    # An exact scaling keeps the squares from overflowing or losing bits.
    large = 2.0 ** (3 * format_of(x).bias // 8)
    size = abs(x) + abs(y)

    def factor(if_large: float) -> Value:
        return (size > large).select(if_large, (size < 1 / large).select(x.like(1 / if_large), 1))

    a, b = x * factor(large**-2), y * factor(large**-2)
    length = sqrt(a.fma(a, b * b)) * factor(large**2)
    return ((abs(x) == inf) | (abs(y) == inf)).select(inf, length)
