"""Multiplying by a power of two, and taking one out. Exponents are whole numbers held in floats."""

from math import inf, nan, sqrt

from samediff.compiler.llvm.elementary import avx512
from samediff.compiler.llvm.elementary.floats import bits, format_of
from samediff.compiler.llvm.values import Value


def two_to(exponent: Value) -> Value:
    """2**exponent, which must be a normal number."""
    if exponent.builder.target.has_avx512:
        return avx512.scale(exponent.like(1), exponent)
    form = format_of(exponent)
    biased = bits(exponent + (2**form.fraction_bits + form.bias))
    return (biased << form.fraction_bits).view(exponent.dtype)


def scale(x: Value, exponent: Value) -> Value:
    """x * 2**exponent, which may overflow or underflow. |exponent| must be below 2 * bias - 1."""
    if x.builder.target.has_avx512:
        return avx512.scale(x, exponent)
    form = format_of(x)
    twice_biased = bits(exponent + (2**form.fraction_bits + 2 * form.bias))
    half = twice_biased >> 1
    first, second = ((n << form.fraction_bits).view(x.dtype) for n in (half, twice_biased - half))
    return x * first * second


def decompose(x: Value) -> tuple[Value, Value]:
    """m in [sqrt(1/2), sqrt(2)] and e, such that x = m * 2**e.

    Where log2(x) is infinite or NaN, so is e + log2(m).
    """
    if x.builder.target.has_avx512:
        m, e = avx512.significand(x), avx512.exponent(x)
        is_high = m > sqrt(2)
        return is_high.select(m * 0.5, m), is_high.select(e + 1, e)
    form = format_of(x)
    unit = 2**form.fraction_bits
    is_subnormal = x < 2.0 ** (1 - form.bias)
    normal = x * is_subnormal.select(x.like(unit), 1)
    lowest = bits(x.like(sqrt(0.5)))
    # This carries into the exponent's field exactly when the significand reaches sqrt(2).
    carried = bits(normal) + (bits(x.like(1)) - lowest)
    m = ((carried & (unit - 1)) + lowest).view(x.dtype)
    field = ((carried >> form.fraction_bits) | bits(x.like(unit))).view(x.dtype)
    offset = unit + form.bias
    e = field - is_subnormal.select(x.like(offset + form.fraction_bits), offset)
    return m, (x > 0).select((x < inf).select(e, x), (x == 0).select(x.like(-inf), nan))
