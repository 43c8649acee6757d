"""Powers, exponentials, trigonometry and error functions.

In a gradient rule `g` is the incoming gradient and the last parameter is the op's result.
"""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_complex, resolve_ufunc
from samediff.graph.function import Gradients, OpType
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import (
    chain,
    chain_over,
    chain_product,
    maximum,
    sign,
    where,
)
from samediff.ops.primitives.elementwise import (
    Binary,
    Elementwise,
    Unary,
    binary,
    binary_recorder,
    real_floating,
    scipy_special,
    unary,
)
from samediff.ops.primitives.indexing import checked
from samediff.ops.primitives.squares import smooth_square

_NEGATIVE_POWER = "integers cannot be raised to a negative integer power"


class Power(Elementwise):
    op_name = "power"
    op_type = OpType.PAIRWISE
    function = np.power
    type_rule = cache(partial(resolve_ufunc, np.power))
    exponent_is_checked: bool = False

    def _may_fail(self) -> bool:
        return self.args[1].dtype.kind == "i" and self.signature()[-1].kind == "i"

    def infer(self) -> Sequence[TensorType]:
        known = self.args[1].constant_value
        if known is not None and self._may_fail() and (known < 0).any():
            raise ArgumentError(_NEGATIVE_POWER, "Cast the base to a float first.")
        return super().infer()

    def expand(self) -> Sequence[SDVariable] | None:
        x, p = self.args
        if self.exponent_is_checked or p.constant_value is not None or not self._may_fail():
            return super().expand() or self._as_smooth_square()
        p = checked(p, (p >= 0).all(), ArgumentError, _NEGATIVE_POWER)
        return Power(exponent_is_checked=True).apply(x, p)

    def _as_smooth_square(self) -> Sequence[SDVariable] | None:
        x, p = self.args
        square = smooth_square(x) if not p.sizes and p.constant_value == 2 else None
        return None if square is None else [square]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (x, p), (g,) = self.args, grads
        by_exponent = chain(g, _power_times_log(x, p, 1)) if p.constant_value is None else None
        return [chain(g, chain_product(p, x ** (p - 1))), by_exponent]


@composite
def _power_times_log(x: Floating, p: Floating, k: int) -> SDVariable:
    """x**p * log(x)**k, the k-th derivative by p, which is 0 at x = 0 for every positive p."""
    return chain_product(x**p, log(x) if k == 1 else log(x) ** k) if k else x**p


@_power_times_log.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, p: SDVariable, k: int) -> Gradients:
    slope = chain_product(p, _power_times_log(x, p - 1, k))
    slope = slope + k * _power_times_log(x, p - 1, k - 1) if k else slope
    return [chain(g, slope), chain(g, _power_times_log(x, p, k + 1))]


# The slopes below have rules of their own, because differentiating the way that each is computed
# would cancel, overflow or meet 0 * inf where the second derivative itself is an ordinary number.


@composite
def _direction(a: Floating, b: Floating) -> tuple[SDVariable, SDVariable]:
    """The unit vector along (a, b), also where its length is out of range; 0 at the origin."""
    larger = maximum(abs(a), abs(b))
    u, v = (where(abs(x) == math.inf, sign(x), chain_over(x, larger)) for x in (a, b))
    length = sqrt(u * u + v * v)
    return chain_over(u, length), chain_over(v, length)


@_direction.gradient
def _(g: Sequence[SDVariable], y: Sequence[SDVariable], a: SDVariable, b: SDVariable) -> Gradients:
    turn = chain_over(chain(g[0], y[1]) - chain(g[1], y[0]), hypot(a, b))
    return [chain(turn, y[1]), -chain(turn, y[0])]


@composite
def _arctan2_slopes(a: Floating, b: Floating) -> tuple[SDVariable, SDVariable]:
    (sine, cosine), radius = _direction(a, b), hypot(a, b)
    return chain_over(cosine, radius), -chain_over(sine, radius)


@_arctan2_slopes.gradient
def _(g: Sequence[SDVariable], y: Sequence[SDVariable], a: SDVariable, b: SDVariable) -> Gradients:
    pure, mixed = 2 * (y[0] * y[1]), (y[1] - y[0]) * (y[1] + y[0])
    return [chain(g[0], pure) + chain(g[1], mixed), chain(g[0], mixed) - chain(g[1], pure)]


@composite
def _one_minus_square(x: Floating) -> SDVariable:
    return (1 - x) * (1 + x)


@_one_minus_square.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -2 * x)


@composite
def _arctan_slope(x: Floating) -> SDVariable:
    return 1 / (_one_minus_square(1j * x) if is_complex(x.dtype) else 1 + x * x)


@_arctan_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -2 * chain_product(y, x) * y)


@composite
def _arcsinh_slope(x: Floating) -> SDVariable:
    return 1 / (sqrt(1 + 1j * x) * sqrt(1 - 1j * x) if is_complex(x.dtype) else hypot(x, 1))


@_arcsinh_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -chain_product(y, x) * y * y)


@composite
def _arccosh_slope(x: Floating) -> SDVariable:
    return 1 / sqrt(x - 1) / sqrt(x + 1)


@_arccosh_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -chain_product(y, x) * y * y)


power: Binary = binary_recorder(Power(), "x raised to y")
sqrt: Unary = unary("sqrt", "The square root", grad=lambda g, x, y: chain_over(g, 2 * y))
hypot: Binary = binary(
    "hypot",
    "sqrt(x*x + y*y) without overflow",
    grad=lambda g, a, b, y: tuple(chain(g, part) for part in _direction(a, b)),
)

exp: Unary = unary("exp", "e raised to x", grad=lambda g, x, y: chain(g, y))
expm1: Unary = unary("expm1", "exp(x) - 1, accurate near 0", grad=lambda g, x, y: chain(g, exp(x)))
log: Unary = unary("log", "The natural logarithm", grad=lambda g, x, y: chain_over(g, x))
log1p: Unary = unary(
    "log1p",
    "log(1 + x), accurate near 0",
    # NumPy's loses the real part of a small complex number.
    lambda x: scipy_special("log1p")(x) if is_complex(x.dtype) else np.log1p(x),
    grad=lambda g, x, y: chain_over(g, 1 + x),
    types=partial(resolve_ufunc, np.log1p),
)

sin: Unary = unary("sin", "The sine", grad=lambda g, x, y: chain(g, cos(x)))
cos: Unary = unary("cos", "The cosine", grad=lambda g, x, y: chain(g, -sin(x)))
tan: Unary = unary("tan", "The tangent", grad=lambda g, x, y: _through_tan(g, x, y))
arcsin: Unary = unary(
    "arcsin", "The inverse sine", grad=lambda g, x, y: chain_over(g, sqrt(_one_minus_square(x)))
)
arccos: Unary = unary(
    "arccos", "The inverse cosine", grad=lambda g, x, y: -chain_over(g, sqrt(_one_minus_square(x)))
)
arctan: Unary = unary(
    "arctan", "The inverse tangent", grad=lambda g, x, y: chain(g, _arctan_slope(x))
)
arctan2: Binary = binary(
    "arctan2",
    "The angle of the point whose ordinate is x and whose abscissa is y",
    grad=lambda g, a, b, y: tuple(chain(g, slope) for slope in _arctan2_slopes(a, b)),
)

sinh: Unary = unary("sinh", "The hyperbolic sine", grad=lambda g, x, y: chain(g, cosh(x)))
cosh: Unary = unary("cosh", "The hyperbolic cosine", grad=lambda g, x, y: chain(g, sinh(x)))
tanh: Unary = unary("tanh", "The hyperbolic tangent", grad=lambda g, x, y: _through_tanh(g, x))
arcsinh: Unary = unary(
    "arcsinh",
    "The inverse hyperbolic sine",
    grad=lambda g, x, y: chain(g, _arcsinh_slope(x)),
)
arccosh: Unary = unary(
    "arccosh",
    "The inverse hyperbolic cosine",
    grad=lambda g, x, y: chain(g, _arccosh_slope(x)),
)
arctanh: Unary = unary(
    "arctanh",
    "The inverse hyperbolic tangent",
    grad=lambda g, x, y: chain_over(g, _one_minus_square(x)),
)

erf: Unary = unary(
    "erf",
    "The error function",
    scipy_special("erf"),
    grad=lambda g, x, y: chain(g, 2 / math.sqrt(math.pi) * exp(-(x * x))),
    types=real_floating,
)
erfc: Unary = unary(
    "erfc",
    "1 - erf(x), accurate in the tail",
    scipy_special("erfc"),
    grad=lambda g, x, y: chain(g, -2 / math.sqrt(math.pi) * exp(-(x * x))),
    types=real_floating,
)


def _through_tan(g: SDVariable, x: SDVariable, y: SDVariable) -> SDVariable:
    # Away from the real axis y nears i or -i, where 1 + y * y cancels.
    return chain(g, sech_squared(1j * x) if is_complex(x.dtype) else 1 + y * y)


def _through_tanh(g: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, sech_squared(x))


@composite
def sech_squared(x: Floating) -> SDVariable:
    """The slope of tanh, which as 1 - tanh(x)**2 would round to 0 in the tails."""
    decay = exp(-2 * (where(x.real < 0, -x, x) if is_complex(x.dtype) else abs(x)))
    return 4 * decay / (1 + decay) ** 2


@sech_squared.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -2 * y * tanh(x))
