"""Arithmetic, comparisons and selection, and the products that gradient rules are written with.

In a gradient rule `g` is the incoming gradient and the last parameter is the op's result.
"""

from functools import partial
from typing import Any

import numpy as np

from samediff.errors import DTypeError
from samediff.graph.dtypes import (
    BOOL,
    COMPLEX64,
    Array,
    DataType,
    WeakOrDataType,
    is_complex,
    promote,
    real_dtype,
    resolve_ufunc,
)
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.primitives.elementwise import (
    Binary,
    Unary,
    binary,
    elementwise,
    same_dtype,
    unary,
)

# A zero gradient must stay zero even where the local slope is infinite or NaN. These products
# keep that promise, and are still bilinear, so that it holds at every order.

chain_product: Binary = binary(
    "chain_product",
    "x * y, but 0 wherever x is 0",
    lambda g, slope: np.where(g == 0, g, g * slope),
    grad=lambda c, g, slope, _: (chain(c, slope), mutual_product(c, conjugated(g))),
    types=same_dtype,
)
chain_quotient: Binary = binary(
    "chain_quotient",
    "x / y, but 0 wherever x is 0",
    lambda g, divisor: np.where(g == 0, g, g / divisor),
    grad=lambda c, g, divisor, y: (
        chain_over(c, divisor),
        -chain_over(mutual_product(c, conjugated(y)), divisor),
    ),
    types=same_dtype,
)
mutual_product: Binary = binary(
    "mutual_product",
    "x * y, but 0 wherever either is 0",
    lambda a, b: np.where((a == 0) | (b == 0), np.zeros_like(a), a * b),
    grad=lambda c, a, b, _: (mutual_product(c, conjugated(b)), mutual_product(c, conjugated(a))),
    types=same_dtype,
)


def chain(g: SDVariable, slope: Operand) -> SDVariable:
    """The gradient `g` carried back through a local slope."""
    return chain_product(g, conjugated(slope))


def chain_over(g: SDVariable, divisor: Operand) -> SDVariable:
    """The gradient `g` carried back through a local slope of 1 / divisor."""
    return chain_quotient(g, conjugated(divisor))


def conjugated[T](x: T) -> T | SDVariable:
    """The conjugate, which for anything real records no op."""
    return conjugate(x) if isinstance(x, SDVariable) and is_complex(x.dtype) else x


def _sign(x: Array) -> Array:
    """NumPy takes a length that overflows for an infinite imaginary part."""
    if is_complex(x.dtype):
        x = np.where(np.isinf(abs(x)), _complex(0.5 * x.real, 0.5 * x.imag), x)
    return np.asarray(np.sign(x))


add: Binary = binary("add", "x + y", grad=lambda g, a, b, y: (g, g))
subtract: Binary = binary("subtract", "x - y", grad=lambda g, a, b, y: (g, -g))
multiply: Binary = binary("multiply", "x * y", grad=lambda g, a, b, y: (chain(g, b), chain(g, a)))
divide: Binary = binary(
    "divide", "x / y", grad=lambda g, a, b, y: (chain_over(g, b), -chain_over(chain(g, y), b))
)
floor_divide: Binary = binary("floor_divide", "x / y rounded down")
remainder: Binary = binary(
    "remainder", "x modulo y, with the sign of y", grad=lambda g, a, b, y: (g, -chain(g, a // b))
)
negative: Unary = unary("negative", "-x", grad=lambda g, x, y: -g)
absolute: Unary = unary("absolute", "|x|", grad=lambda g, x, y: chain_product(g, sign(x)))
sign: Unary = unary(
    "sign",
    "-1, 0 or 1; x / |x| if complex",
    _sign,
    types=partial(resolve_ufunc, np.sign),
    grad=lambda g, x, y: _sign_gradient(g, x, y),
)
floor: Unary = unary("floor", "The largest integer not above x")
ceil: Unary = unary("ceil", "The smallest integer not below x")
trunc: Unary = unary("trunc", "x without its fraction")
rint: Unary = unary("rint", "The nearest integer, halves going to the even one")
maximum: Binary = binary(
    "maximum", "The larger of x and y", grad=lambda g, a, b, y: _shares(g, a, b, a >= b)
)
minimum: Binary = binary(
    "minimum", "The smaller of x and y", grad=lambda g, a, b, y: _shares(g, a, b, a <= b)
)

equal: Binary = binary("equal", "x == y")
not_equal: Binary = binary("not_equal", "x != y")
less: Binary = binary("less", "x < y")
less_equal: Binary = binary("less_equal", "x <= y")
greater: Binary = binary("greater", "x > y")
greater_equal: Binary = binary("greater_equal", "x >= y")
signbit: Unary = unary("signbit", "Whether the sign bit is set")

bitwise_and: Binary = binary("bitwise_and", "x & y")
bitwise_or: Binary = binary("bitwise_or", "x | y")
bitwise_xor: Binary = binary("bitwise_xor", "x ^ y")
invert: Unary = unary("invert", "~x")
left_shift: Binary = binary("left_shift", "x << y")
right_shift: Binary = binary("right_shift", "x >> y")


def _shares(
    g: SDVariable, a: SDVariable, b: SDVariable, a_attains: SDVariable
) -> tuple[SDVariable, SDVariable]:
    """The gradient for the one that is the result, which a NaN always is. Ties get half each."""
    share, to_a = where(a == b, 0.5 * g, g), a_attains | (a != a)
    return where(to_a, share, 0), where(to_a ^ (a == b), 0, share)


def _sign_gradient(g: SDVariable, x: SDVariable, y: SDVariable) -> SDVariable | None:
    if not is_complex(x.dtype):
        return None
    return 1j * chain_quotient(chain_product(imag(chain(g, y)), y), absolute(x))


def _part_types(dtypes: tuple[WeakOrDataType, ...]) -> tuple[DataType, ...]:
    return promote(*dtypes), real_dtype(promote(*dtypes))


def _complex_types(dtypes: tuple[WeakOrDataType, ...]) -> tuple[DataType, ...]:
    if is_complex(promote(*dtypes)):
        raise DTypeError("the real and imaginary parts must be real")
    result = promote(promote(*dtypes), COMPLEX64)
    return real_dtype(result), real_dtype(result), result


def _complex(real_part: Array, imaginary_part: Array) -> Array:
    """Not `a + 1j * b`, which turns an infinite part into NaN."""
    shape = np.broadcast_shapes(real_part.shape, imaginary_part.shape)
    z = np.empty(shape, promote(real_part.dtype, COMPLEX64))
    z.real, z.imag = real_part, imaginary_part
    return z


real: Unary = unary("real", "The real part", grad=lambda g, x, y: g, types=_part_types)
imag: Unary = unary(
    "imag", "The imaginary part", grad=lambda g, x, y: complex_(0, g), types=_part_types
)
conjugate: Unary = unary("conjugate", "The complex conjugate", grad=lambda g, x, y: conjugate(g))
complex_: Binary = binary(
    "complex", "x + iy", _complex, grad=lambda g, a, b, y: (real(g), imag(g)), types=_complex_types
)

stop_gradient: Unary = unary(
    "stop_gradient", "x, which gradients treat as a constant", np.asarray, types=same_dtype
)
stop_gradient.op_class.differentiable_args = ()  # type: ignore[assignment]


def _where_gradient(g: SDVariable, condition: SDVariable, *_: SDVariable) -> Any:
    return None, where(condition, g, 0), where(condition, 0, g)


Where = elementwise("where", np.where, _where_gradient, lambda d: (BOOL, *same_dtype(d[1:])))


def where(condition: Operand, x: Operand, y: Operand, *, name: str | None = None) -> SDVariable:
    """`x` where `condition` holds and `y` elsewhere, with the broadcast shape.

    What is not selected contributes exactly 0 to gradients, even if it is NaN.
    """
    return Where().apply(condition, x, y, name=name)[0]
