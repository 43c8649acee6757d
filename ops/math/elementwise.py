"""Elementwise functions. All results have the arguments' broadcast shape."""

from __future__ import annotations

import math

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.primitives import arithmetic, elementary
from samediff.ops.primitives.arithmetic import ceil, complex_, floor, imag, real, sign, where
from samediff.ops.primitives.elementary import (
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    log,
    log1p,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)

__all__ = [
    "abs", "acos", "acosh", "add", "angle", "asin", "asinh", "atan", "atan2", "atanh", "ceil",
    "clip_by_value", "complex", "conj", "cos", "cosh", "div", "erf", "erfc", "exp", "expm1",
    "floor", "floor_div", "imag", "is_finite", "is_infinite", "is_nan", "log", "log1p", "max",
    "min", "mod", "mul", "neg", "pow", "real", "reciprocal", "sign", "sin", "sinh", "sqrt",
    "square", "sub", "tan", "tanh",
]  # fmt: skip

add, sub, mul, div = arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.divide
floor_div, mod = arithmetic.floor_divide, arithmetic.remainder
abs, neg, conj, complex = arithmetic.absolute, arithmetic.negative, arithmetic.conjugate, complex_
max, min, pow = arithmetic.maximum, arithmetic.minimum, elementary.power
asin, acos, atan = elementary.arcsin, elementary.arccos, elementary.arctan
asinh, acosh, atanh = elementary.arcsinh, elementary.arccosh, elementary.arctanh
atan2 = elementary.arctan2


@implements("square")
@composite
def square(x: SDVariable) -> SDVariable:
    """x * x"""
    return x * x


@composite
def reciprocal(x: Floating) -> SDVariable:
    """1 / x"""
    return 1 / x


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


@implements(np.clip)
@composite
def clip_by_value(
    x: SDVariable, a_min: SDVariable | None = None, a_max: SDVariable | None = None
) -> SDVariable:
    """x held between the bounds that are given. At a bound the gradient goes to the bound."""
    if a_min is not None:
        x = where((x <= a_min) | (a_min != a_min), a_min, x)
    if a_max is not None:
        x = where((x >= a_max) | (a_max != a_max), a_max, x)
    return x


@implements(np.angle)
@composite
def angle(x: SDVariable, deg: bool = False) -> SDVariable:
    """The argument of x in [-pi, pi], in the matching real dtype: pi for negative reals."""
    radians = atan2(x.imag if is_complex(x.dtype) else 0, x.real)
    if not is_complex(x.dtype):
        radians = arithmetic.stop_gradient(radians)
    return radians * (180 / math.pi) if deg else radians
