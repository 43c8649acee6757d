"""Sine, cosine and tangent, from |x| = k * pi / 2 + r. They share all but their last steps."""

from math import pi

from samediff.compiler.llvm.elementary import coefficients
from samediff.compiler.llvm.elementary.floats import (
    bits,
    nearest,
    polynomial,
    residual,
    sign_bit,
    width,
)
from samediff.compiler.llvm.values import Value

# Up to here, three floats of pi / 2 are enough for the argument closest to a multiple of it.
_REDUCIBLE = {32: 2.0**17, 64: 2.0**40}


def sin(x: Value) -> Value:
    k, sine, cosine = _quadrant(x)
    value = _is_odd(k).select(cosine, sine)
    return _or_from_c("sin", x, _flipped(value, _bit_as_sign(k, 1) ^ sign_bit(x)))


def cos(x: Value) -> Value:
    k, sine, cosine = _quadrant(x)
    value = _is_odd(k).select(sine, cosine)
    return _or_from_c("cos", x, _flipped(value, _bit_as_sign(k + 1, 1)))


def tan(x: Value) -> Value:
    k, sine, cosine = _quadrant(x)
    value = _is_odd(k).select(cosine, sine) / _is_odd(k).select(sine, cosine)
    return _or_from_c("tan", x, _flipped(value, _bit_as_sign(k, 0) ^ sign_bit(x)))


def _quadrant(x: Value) -> tuple[Value, Value, Value]:
    """The low bits of k, sin(r) and cos(r)."""
    first, second, third = coefficients.HALF_PI[width(x)]
    k, steps = nearest(abs(x), 2 / pi)
    r = k.fma(-third, residual(k, -second, residual(k, -first, abs(x))))
    z = r * r
    sine = (r * z).fma(polynomial(z, coefficients.SIN[width(x)]), r)
    return steps, sine, polynomial(z, (1, -0.5, *coefficients.COS[width(x)]))


def _is_odd(k: Value) -> Value:
    return (k & 1) != 0


def _bit_as_sign(k: Value, place: int) -> Value:
    return (k & (1 << place)) << (8 * k.dtype.itemsize - 1 - place)


def _flipped(x: Value, sign: Value) -> Value:
    return (bits(x) ^ sign).view(x.dtype)


def _or_from_c(name: str, x: Value, value: Value) -> Value:
    """`value`, but C's function in the lanes where x is too large to reduce."""
    b, is_huge = x.builder, abs(x) > _REDUCIBLE[width(x)]
    result = b.variable(value)
    with b.when(is_huge.any(), rare=True):
        result.set(is_huge.select(b.by_lane(name, x), value))
    return result.get()
