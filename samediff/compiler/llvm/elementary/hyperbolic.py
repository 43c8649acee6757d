"""Hyperbolic functions and their inverses."""

from math import nan

from samediff.compiler.llvm.elementary import coefficients
from samediff.compiler.llvm.elementary.exponential import LN2, in_doublings
from samediff.compiler.llvm.elementary.floats import (
    at_most,
    format_of,
    nearest,
    polynomial,
    sqrt,
    with_sign_of,
)
from samediff.compiler.llvm.elementary.logarithm import log1p, log1p_or_log_of_twice
from samediff.compiler.llvm.elementary.scaling import scale, two_to
from samediff.compiler.llvm.values import Value

# Beyond this, 1 + x**2 rounds to x**2 in either dtype, and float32 can still hold the square.
_HUGE = 2.0**60


def tanh(x: Value) -> Value:
    """The addition theorem for |x| = k * ln(2) / 2 + r, whose first part has a rational tanh."""
    form = format_of(x)
    a = at_most(abs(x), (form.fraction_bits + 5) * LN2 / 2)
    k = nearest(a, 2 / LN2).value
    # One float is enough for ln(2): tanh flattens faster than the error grows.
    r = k.fma(-LN2 / 2, a)
    z = r * r
    tanh_r = (r * z).fma(polynomial(z, coefficients.TANH[form.width]), r)
    below, above = two_to(k) - 1, two_to(k) + 1
    return with_sign_of(x, above.fma(tanh_r, below) / below.fma(tanh_r, above))


def sinh(x: Value) -> Value:
    return with_sign_of(x, _half_sum_of_exponentials(abs(x), -1))


def cosh(x: Value) -> Value:
    return _half_sum_of_exponentials(abs(x), 1)


def _half_sum_of_exponentials(a: Value, sign: int) -> Value:
    """(e**a + sign * e**-a) / 2, by the addition theorem for a = k * ln(2) + r."""
    form = format_of(a)
    k, r = in_doublings(at_most(a, form.beyond_exponents * LN2))
    z = r * r
    sinh_r = (r * z).fma(polynomial(z, coefficients.SINH[form.width]), r)
    cosh_r_minus_1 = z * polynomial(z, coefficients.COSH[form.width])
    falling = two_to(at_most(k, form.fraction_bits) * -2)
    even, odd = (1 + falling, 1 - falling)[::sign]
    return scale(even + odd.fma(sinh_r, even * cosh_r_minus_1), k - 1)


def arcsinh(x: Value) -> Value:
    a = abs(x)
    is_huge = a > _HUGE
    above_one = a.fma(a / (1 + sqrt(a.fma(a, 1))), a)
    return with_sign_of(x, log1p_or_log_of_twice(is_huge.select(a, above_one), is_huge))


def arccosh(x: Value) -> Value:
    t, is_huge = x - 1, x > _HUGE
    above_one = (x < 1).select(nan, t + sqrt(t.fma(t, t + t)))
    return log1p_or_log_of_twice(is_huge.select(x, above_one), is_huge)


def arctanh(x: Value) -> Value:
    a = abs(x)
    twice = a + a
    above_one = (a > 1).select(nan, twice.fma(a / (1 - a), twice))
    return with_sign_of(x, log1p(above_one) * 0.5)
