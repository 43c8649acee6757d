"""Elementwise functions. All results have the arguments' broadcast shape."""

import math

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_complex, is_inexact
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.base.elementwise import clip_by_value
from samediff.ops.bitwise import bit_rotl, bit_rotr, bit_shift, bit_shift_right
from samediff.ops.dispatch import implements
from samediff.ops.primitives import arithmetic, elementary
from samediff.ops.primitives.arithmetic import ceil, complex_, floor, imag, real, sign, trunc, where
from samediff.ops.primitives.elementary import (
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    log1p,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)

__all__ = [
    "abs", "acos", "acosh", "add", "angle", "asin", "asinh", "atan", "atan2", "atanh", "bit_shift",
    "bit_shift_right", "bit_shift_rotl", "bit_shift_rotr", "ceil", "clip_by_value", "complex",
    "conj", "cos", "cosh", "cube", "div", "erf", "erfc", "exp", "expm1", "floor", "floor_div",
    "floor_mod", "imag", "is_finite", "is_infinite", "is_nan", "log", "log1p", "max", "min", "mod",
    "mul", "neg", "pow", "rational_tanh", "rdiv", "real", "reciprocal", "rectified_tanh", "round",
    "rsqrt", "rsub", "sign", "sin", "sinh", "sqrt", "square", "squared_difference", "step", "sub",
    "tan", "tanh",
]  # fmt: skip

add, sub, mul, div = arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.divide
floor_div, floor_mod, mod = arithmetic.floor_divide, arithmetic.remainder, arithmetic.remainder
abs, neg, conj, complex = arithmetic.absolute, arithmetic.negative, arithmetic.conjugate, complex_
max, min, pow = arithmetic.maximum, arithmetic.minimum, elementary.power
asin, acos, atan = elementary.arcsin, elementary.arccos, elementary.arctan
asinh, acosh, atanh = elementary.arcsinh, elementary.arccosh, elementary.arctanh
atan2 = elementary.arctan2
bit_shift_rotl, bit_shift_rotr = bit_rotl, bit_rotr


@implements("square")
@composite
def square(x: SDVariable) -> SDVariable:
    """x * x"""
    return (x.astype("int8") if x.dtype == bool else x) ** 2


@composite
def reciprocal(x: Floating) -> SDVariable:
    """1 / x"""
    return 1 / x


@composite
def cube(x: SDVariable) -> SDVariable:
    """x * x * x"""
    return x**3


@composite
def rsqrt(x: Floating) -> SDVariable:
    """1 / sqrt(x)"""
    return 1 / sqrt(x)


@composite
def rsub(x: SDVariable, y: SDVariable) -> SDVariable:
    """y - x"""
    return y - x


@composite
def rdiv(x: SDVariable, y: SDVariable) -> SDVariable:
    """y / x"""
    return y / x


@composite
def squared_difference(x: SDVariable, y: SDVariable) -> SDVariable:
    """(x - y) ** 2"""
    return (x - y) ** 2


def log(x: Operand, base: Operand | None = None, *, name: str | None = None) -> SDVariable:
    """The logarithm of x to `base`, or the natural one."""
    return elementary.log(x, name=name) if base is None else _log_to_base(x, base, name=name)


@composite
def _log_to_base(x: Floating, base: Floating) -> SDVariable:
    return log(x) / log(base)


@composite(op_name="round_half_away")
def round(x: SDVariable) -> SDVariable:
    """The nearest integer, in the dtype of x. Halves go away from zero, unlike in `np.round`."""
    if not is_inexact(x.dtype):
        return x
    # Adding a half before truncating would round up the number just below 0.5.
    whole = trunc(x)
    return where(abs(x - whole) >= 0.5, whole + sign(x), whole)


@composite
def step(x: SDVariable, cutoff: float = 0) -> SDVariable:
    """1 where x is above `cutoff` and 0 elsewhere, in the dtype of x."""
    return (x > cutoff).astype(x.dtype)


@composite
def rectified_tanh(x: Floating) -> SDVariable:
    """max(0, tanh(x)), with a slope of 0 at the kink."""
    return where(x <= 0, 0, tanh(x))


@composite
def rational_tanh(x: Floating) -> SDVariable:
    """A rational approximation of 1.7159 * tanh(2x / 3)."""
    y = x * (2 / 3)
    size = abs(y)
    growth = 1 + size + 1.41645 * size**3
    denominator = 1 + size * growth
    # The forms are equal. The first keeps the value and the slope near 0, the second in the tails.
    return 1.7159 * where(size < 1, y * growth / denominator, sign(y) * (1 - 1 / denominator))


@implements("isnan")
@composite
def is_nan(x: SDVariable) -> SDVariable:
    """Whether x is NaN."""
    return x != x


@implements("isinf")
@composite
def is_infinite(x: SDVariable) -> SDVariable:
    """Whether x is infinite."""
    if is_complex(x.dtype):
        return is_infinite(x.real) | is_infinite(x.imag)
    return abs(x) == math.inf


@implements("isfinite")
@composite
def is_finite(x: SDVariable) -> SDVariable:
    """Whether x is neither infinite nor NaN."""
    if is_complex(x.dtype):
        return is_finite(x.real) & is_finite(x.imag)
    return abs(x) < math.inf


@implements(np.angle)
@composite
def angle(x: SDVariable, deg: bool = False) -> SDVariable:
    """The argument of x in [-pi, pi], in the matching real dtype: pi for negative reals."""
    radians = atan2(x.imag if is_complex(x.dtype) else 0, x.real)
    if not is_complex(x.dtype):
        radians = arithmetic.stop_gradient(radians)
    return radians * (180 / math.pi) if deg else radians
