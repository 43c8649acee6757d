"""Exponentials, as 2**coarse * 2**rest: a scaling and a polynomial.

`coarse` is a whole number. With AVX-512 it is a number of sixteenths, whose powers fit in
registers, and that halves the polynomial.
"""

import math

from samediff.compiler.llvm.elementary import avx512, coefficients
from samediff.compiler.llvm.elementary.floats import (
    Rounded,
    at_most,
    clamp,
    format_of,
    nearest,
    polynomial,
    residual,
    width,
    with_sign_of,
)
from samediff.compiler.llvm.elementary.scaling import scale, two_to
from samediff.compiler.llvm.values import Value

LN2 = math.log(2)


def exp(x: Value, correction: Value | None = None) -> Value:
    """e**(x + correction), where the correction is a rounding error of x."""
    limit = format_of(x).beyond_exponents * LN2
    x = clamp(x, -limit, limit)
    high, low = coefficients.LOG2_E[width(x)]
    coarse = coarse_part(x, high)
    rest = x.fma(low, residual(x, high, -coarse.value))
    return exp2(coarse, rest if correction is None else correction.fma(high, rest))


def expm1(x: Value) -> Value:
    form = format_of(x)
    negligible = form.fraction_bits + 4
    k, r = in_doublings(clamp(x, -negligible * LN2, form.beyond_exponents * LN2))
    # 2**k * e**r - 1 = 2**k * (1 - 2**-k + r + r**2 / 2 + ...)
    leading = 1 - two_to(-at_most(k, negligible)) + r
    unscaled = (r * r).fma(polynomial(r, coefficients.EXPM1[form.width]), leading)
    return with_sign_of(x, scale(unscaled, k))


def in_doublings(x: Value) -> tuple[Value, Value]:
    """A whole k and an r within ln(2) / 2 of 0, such that x = k * ln(2) + r."""
    high, low = coefficients.SHORT_LN2[width(x)]
    k = nearest(x, 1 / LN2).value
    return k, k.fma(-low, k.fma(-high, x))


def coarse_part(x: Value, factor: float = 1) -> Rounded:
    """What `exp2` takes for the exponent x * factor."""
    return nearest(x, factor, 1 / avx512.TABLE_SIZE if x.builder.target.has_avx512 else 1)


def exp2(coarse: Rounded, rest: Value) -> Value:
    if rest.builder.target.has_avx512:
        entry, slope = _entry_and_slope(coarse, rest)
        return scale((entry * rest).fma(slope, entry), coarse.value)
    return scale(polynomial(rest, (1, LN2, *coefficients.EXP2[width(rest)])), coarse.value)


def precise_exp2(coarse: Rounded, rest: Value) -> Value:
    """`exp2` with only one rounding that counts, so that 3**2 comes out as exactly 9."""
    if rest.builder.target.has_avx512:
        high, slope = _entry_and_slope(coarse, rest)
        lost = avx512.look_up(coefficients.SIXTEENTHS_LOW[width(rest)], coarse.steps, rest.dtype)
        low = (high * rest).fma(slope, lost)
    else:
        ln2_high, ln2_low = coefficients.LN2[width(rest)]
        high = rest.fma(ln2_high, 1)
        lost = residual(rest, ln2_high, 1 - high)
        low = polynomial(rest, (lost, ln2_low, *coefficients.EXP2[width(rest)]))
    return scale(high + low, coarse.value)


def _entry_and_slope(coarse: Rounded, rest: Value) -> tuple[Value, Value]:
    """2**(coarse % 1) and (2**rest - 1) / rest"""
    entry = avx512.look_up(coefficients.SIXTEENTHS[width(rest)], coarse.steps, rest.dtype)
    return entry, polynomial(rest, (LN2, *coefficients.EXP2_NARROW[width(rest)]))
