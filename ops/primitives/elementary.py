"""Powers, exponentials, trigonometry and error functions.

In a gradient rule `g` is the incoming gradient and the last parameter is the op's result.
"""

from __future__ import annotations

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import chain, chain_over, chain_product
from samediff.ops.primitives.elementwise import (
    Binary,
    Unary,
    binary,
    real_floating,
    scipy_special,
    unary,
)

power: Binary = binary(
    "power",
    "x raised to y",
    grad=lambda g, x, p, y: (
        chain(g, chain_product(p, x ** (p - 1))),
        chain(g, chain_product(y, log(x))),
    ),
)
sqrt: Unary = unary("sqrt", "The square root", grad=lambda g, x, y: chain_over(g, 2 * y))
hypot: Binary = binary(
    "hypot",
    "sqrt(x*x + y*y) without overflow",
    grad=lambda g, a, b, y: (chain(g, chain_over(a, y)), chain(g, chain_over(b, y))),
)

exp: Unary = unary("exp", "e raised to x", grad=lambda g, x, y: chain(g, y))
expm1: Unary = unary("expm1", "exp(x) - 1, accurate near 0", grad=lambda g, x, y: chain(g, exp(x)))
log: Unary = unary("log", "The natural logarithm", grad=lambda g, x, y: chain_over(g, x))
log1p: Unary = unary(
    "log1p", "log(1 + x), accurate near 0", grad=lambda g, x, y: chain_over(g, 1 + x)
)

sin: Unary = unary("sin", "The sine", grad=lambda g, x, y: chain(g, cos(x)))
cos: Unary = unary("cos", "The cosine", grad=lambda g, x, y: chain(g, -sin(x)))
tan: Unary = unary("tan", "The tangent", grad=lambda g, x, y: chain(g, 1 + y * y))
arcsin: Unary = unary(
    "arcsin", "The inverse sine", grad=lambda g, x, y: chain_over(g, _cathetus(x))
)
arccos: Unary = unary(
    "arccos", "The inverse cosine", grad=lambda g, x, y: -chain_over(g, _cathetus(x))
)
arctan: Unary = unary(
    "arctan", "The inverse tangent", grad=lambda g, x, y: chain_over(g, 1 + x * x)
)
arctan2: Binary = binary(
    "arctan2",
    "The angle of the point whose ordinate is x and whose abscissa is y",
    grad=lambda g, a, b, y: (
        chain(g, b / hypot(a, b) / hypot(a, b)),
        chain(g, -a / hypot(a, b) / hypot(a, b)),
    ),
)

sinh: Unary = unary("sinh", "The hyperbolic sine", grad=lambda g, x, y: chain(g, cosh(x)))
cosh: Unary = unary("cosh", "The hyperbolic cosine", grad=lambda g, x, y: chain(g, sinh(x)))
tanh: Unary = unary("tanh", "The hyperbolic tangent", grad=lambda g, x, y: _through_tanh(g, x))
arcsinh: Unary = unary(
    "arcsinh",
    "The inverse hyperbolic sine",
    grad=lambda g, x, y: chain_over(g, sqrt(1 + x * x) if is_complex(x.dtype) else hypot(x, 1)),
)
arccosh: Unary = unary(
    "arccosh",
    "The inverse hyperbolic cosine",
    grad=lambda g, x, y: chain_over(g, sqrt(x - 1) * sqrt(x + 1)),
)
arctanh: Unary = unary(
    "arctanh",
    "The inverse hyperbolic tangent",
    grad=lambda g, x, y: chain_over(g, (1 - x) * (1 + x)),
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


def _through_tanh(g: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, sech_squared(x))


def _cathetus(x: SDVariable) -> SDVariable:
    return sqrt((1 - x) * (1 + x))


@composite
def sech_squared(x: Floating) -> SDVariable:
    """The slope of tanh, which as 1 - tanh(x)**2 would round to 0 in the tails."""
    if is_complex(x.dtype):
        return 1 - tanh(x) ** 2
    decay = exp(-2 * abs(x))
    return 4 * decay / (1 + decay) ** 2


@sech_squared.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -2 * y * tanh(x))
