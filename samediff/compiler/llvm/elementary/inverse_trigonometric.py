"""Inverse trigonometric functions: some quarter turns plus an odd polynomial."""

from samediff.compiler.llvm.elementary import coefficients
from samediff.compiler.llvm.elementary.floats import polynomial, sign_bit, sqrt, width, with_sign_of
from samediff.compiler.llvm.values import Value


def arctan(x: Value) -> Value:
    a = abs(x)
    is_steep = a > 1
    t = is_steep.select(-1 / a, a)
    return with_sign_of(x, _angle(is_steep.astype(x.dtype), t, t * t, coefficients.ARCTAN))


def arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep, is_left = rise > run, sign_bit(x) != 0
    t = is_steep.select(run, rise) / is_steep.select(rise, run)
    # Two zeros or two infinities have no quotient.
    t = (rise == run).select((run != 0).astype(x.dtype), t)
    quarter_turns = is_steep.select(1, is_left.select(x.like(2), 0))
    signed = (is_steep ^ is_left).select(-t, t)
    return with_sign_of(y, _angle(quarter_turns, signed, t * t, coefficients.ARCTAN))


def arcsin(x: Value) -> Value:
    is_outer, z = _folded(x)
    t = is_outer.select(sqrt(z) * -2, abs(x))
    return with_sign_of(x, _angle(is_outer.astype(x.dtype), t, z, coefficients.ARCSIN))


def arccos(x: Value) -> Value:
    is_outer, z = _folded(x)
    t = is_outer.select(with_sign_of(x, sqrt(z) * 2), -x)
    quarter_turns = is_outer.select((x < 0).select(x.like(2), 0), 1)
    return _angle(quarter_turns, t, z, coefficients.ARCSIN)


def _folded(x: Value) -> tuple[Value, Value]:
    """Whether |x| > 1/2, and z. If so, arccos(|x|) = 2 * arcsin(sqrt(z)); if not, z = x**2."""
    is_outer = abs(x) > 0.5
    return is_outer, is_outer.select(abs(x).fma(-0.5, 0.5), x * x)


def _angle(quarter_turns: Value, t: Value, z: Value, tail: coefficients.Table) -> Value:
    """quarter_turns * pi / 2 + t + t * z * tail(z)"""
    high, low, _ = coefficients.HALF_PI[width(t)]
    small = (t * z).fma(polynomial(z, tail[width(t)]), quarter_turns * low)
    return quarter_turns.fma(high, t) + small
