"""NumPy's ufuncs. Every result has the operands' broadcast shape."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from samediff.graph.composite import Composite, composite
from samediff.graph.dtypes import BOOL, finfo, is_complex, is_integer, resolve_ufunc, widened
from samediff.graph.function import Gradients
from samediff.graph.trees import leaves, with_leaves
from samediff.graph.variable import SDVariable
from samediff.ops.base.elementwise import fmod
from samediff.ops.base.shaping import as_type
from samediff.ops.dispatch import implements
from samediff.ops.nn.activations import sigmoid
from samediff.ops.primitives import arithmetic, elementary
from samediff.ops.primitives.arithmetic import (
    chain,
    chain_over,
    complex_,
    maximum,
    minimum,
    rint,
    signbit,
    trunc,
    where,
)
from samediff.ops.primitives.elementary import exp, log, log1p

for _name, _function in (vars(arithmetic) | vars(elementary)).items():
    if hasattr(_function, "op_class") and isinstance(getattr(np, _name, None), np.ufunc):
        implements(_name)(_function)


def ufunc[**P, R](function: Callable[P, R]) -> Composite[P, R]:
    """Make `function` the op behind the ufunc of its name, with that ufunc's dtypes."""
    model = getattr(np, function.__name__)

    @wraps(function)
    def with_numpy_dtypes(**operands: SDVariable) -> Any:
        dtypes = resolve_ufunc(model, tuple(x.type.promotes_as for x in operands.values()))
        cast = [as_type(as_type(x, d), widened(d)) for x, d in zip(operands.values(), dtypes)]
        result = function(*cast)  # type: ignore[call-arg, arg-type]
        return with_leaves(result, map(as_type, leaves(result), dtypes[model.nin :]))

    op: Composite[P, R] = composite(with_numpy_dtypes)
    return implements(model.__name__)(op)


@ufunc
def positive(x: SDVariable) -> SDVariable:
    """+x"""
    return x


@ufunc
def fabs(x: SDVariable) -> SDVariable:
    """|x| as a float."""
    return abs(x)


@implements("reciprocal")
@composite
def numpy_reciprocal(x: SDVariable) -> SDVariable:
    """1 / x. For integers it is rounded toward 0, and 0 gives 0."""
    x = as_type(x, resolve_ufunc(np.reciprocal, (x.dtype,))[0])
    return where(abs(x) == 1, x, 0) if is_integer(x.dtype) else 1 / x


@ufunc
def copysign(x: SDVariable, y: SDVariable) -> SDVariable:
    """The magnitude of x with the sign of y."""
    return where(signbit(y), -abs(x), abs(x))


@ufunc
def heaviside(x: SDVariable, at_zero: SDVariable) -> SDVariable:
    """0 for negative x, `at_zero` for 0 and 1 for positive x."""
    return where(x == 0, at_zero, where(x < 0, 0, arithmetic.sign(x)))


@ufunc
def fmax(x: SDVariable, y: SDVariable) -> SDVariable:
    """The larger of x and y, passing over a NaN."""
    return where(y != y, x, where(x != x, y, maximum(x, y)))


@ufunc
def fmin(x: SDVariable, y: SDVariable) -> SDVariable:
    """The smaller of x and y, passing over a NaN."""
    return where(y != y, x, where(x != x, y, minimum(x, y)))


@ufunc
def divmod(x: SDVariable, y: SDVariable) -> tuple[SDVariable, SDVariable]:
    """x // y and x % y."""
    return x // y, x % y


@ufunc
def modf(x: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The fraction and the whole part of x, both with its sign."""
    finite = where(abs(x) == math.inf, arithmetic.sign(x), x)
    return fmod(finite, 1), trunc(x)


@implements("radians")
@ufunc
def deg2rad(x: SDVariable) -> SDVariable:
    """Degrees as radians."""
    return x * (math.pi / 180)


@implements("degrees")
@ufunc
def rad2deg(x: SDVariable) -> SDVariable:
    """Radians as degrees."""
    return x * (180 / math.pi)


@ufunc
def float_power(x: SDVariable, y: SDVariable) -> SDVariable:
    """x raised to y, in double precision."""
    return x**y


@ufunc
def exp2(x: SDVariable) -> SDVariable:
    """2 raised to x."""
    return 2**x


@ufunc
def cbrt(x: SDVariable) -> SDVariable:
    """The real cube root."""
    rough = copysign(exp(log(abs(x)) / 3), x)
    # One step of Newton's method restores the digits that the logarithm lost.
    root = rough - (rough - x / (rough * rough)) / 3
    return where((x == 0) | (abs(x) == math.inf), x, root)


@cbrt.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, _cbrt_slope(x))


@composite
def _cbrt_slope(x: SDVariable) -> SDVariable:
    return 1 / (3 * cbrt(x) ** 2)


@_cbrt_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -2 / 3 * y / x)


@composite
def _logarithm(x: SDVariable, base: int) -> SDVariable:
    y, unit = log(x), 1 / math.log(base)
    # A complex product would make NaN of the angle of 0.
    y = complex_(y.real * unit, y.imag * unit) if is_complex(y.dtype) else y * unit
    # What is within rounding of a whole number becomes one, so that powers of the base are exact.
    whole = rint(y)
    return where(abs(y - whole) <= 1.25 * float(finfo(y.dtype).eps) * abs(whole), whole, y)


@_logarithm.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, base: int) -> SDVariable:
    return chain_over(g * (1 / math.log(base)), x)


@ufunc
def log2(x: SDVariable) -> SDVariable:
    """The logarithm to base 2, exact at its powers."""
    return _logarithm(x, 2)


@ufunc
def log10(x: SDVariable) -> SDVariable:
    """The logarithm to base 10, exact at its powers."""
    return _logarithm(x, 10)


def _gap(x: SDVariable, y: SDVariable) -> SDVariable:
    """x - y, and 0 for two equal infinities."""
    return where((x == y) & (abs(x) == math.inf), 0, x - y)


@composite
def _add_powers(x: SDVariable, y: SDVariable, log_of_base: float) -> SDVariable:
    return maximum(x, y) + log1p(exp(abs(_gap(x, y)) * -log_of_base)) * (1 / log_of_base)


@_add_powers.gradient
def _(g: SDVariable, _: SDVariable, x: SDVariable, y: SDVariable, log_of_base: float) -> Gradients:
    gap = _gap(x, y) * log_of_base
    return [chain(g, sigmoid(gap)), chain(g, sigmoid(-gap))]


@ufunc
def logaddexp(x: SDVariable, y: SDVariable) -> SDVariable:
    """log(exp(x) + exp(y)), without overflow."""
    return _add_powers(x, y, 1.0)


@ufunc
def logaddexp2(x: SDVariable, y: SDVariable) -> SDVariable:
    """log2(2**x + 2**y), without overflow."""
    return _add_powers(x, y, math.log(2))


@implements("logical_not")
@composite
def logical_not(x: SDVariable) -> SDVariable:
    """Whether x is zero."""
    return ~as_type(x, BOOL)
