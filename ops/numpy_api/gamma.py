"""SciPy's gamma and beta functions. Each result has the arguments' broadcast shape."""

from __future__ import annotations

import math
from typing import NoReturn

from samediff.errors import GradientError
from samediff.graph.composite import Floating, composite
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.special import STIRLING_FROM, digamma, lgamma, stirling_correction
from samediff.ops.numpy_api.information import xlog1py, xlogy
from samediff.ops.primitives.arithmetic import chain, floor, signbit, where
from samediff.ops.primitives.elementary import exp, log, log1p
from samediff.ops.primitives.elementwise import (
    Unary,
    elementwise,
    real_floating,
    scipy_special,
    unary,
)

implements("gammaln")(lgamma)
implements("psi")(digamma)

gamma: Unary = implements("gamma")(
    unary(
        "gamma",
        "The gamma function",
        scipy_special("gamma"),
        grad=lambda g, x, y: chain(g, y * digamma(x)),
        types=real_floating,
    )
)


@implements("loggamma")
@composite
def loggamma(x: Floating) -> SDVariable:
    """log(gamma(x)) of real x, which SciPy makes NaN below 0."""
    return where(x < 0, math.nan, lgamma(x))


@implements("gammasgn")
@composite
def gammasgn(x: Floating) -> SDVariable:
    """The sign of gamma(x); NaN at the negative integers."""
    signs = where(signbit(x) & ((floor(x) % 2 == 1) | (x == 0)), -1, 1).astype(x.dtype)
    return where((x != x) | ((x < 0) & (x == floor(x))), math.nan, signs)


@implements("betaln")
@composite
def betaln(a: Floating, b: Floating) -> SDVariable:
    """log|beta(a, b)|, also where one argument is so large that three lgammas would cancel."""
    small, large, total = where(a < b, a, b), where(a < b, b, a), a + b
    by_stirling = (
        stirling_correction(large)
        - stirling_correction(total)
        - (large - 0.5) * log1p(small / large)
        - small * (log(total) - 1)
    )
    is_far = (large >= STIRLING_FROM) & (total >= STIRLING_FROM)
    y = lgamma(small) + where(is_far, by_stirling, lgamma(large) - lgamma(total))
    return where(abs(total) == math.inf, -total, y)


@implements("beta")
@composite
def beta(a: Floating, b: Floating) -> SDVariable:
    """gamma(a) gamma(b) / gamma(a + b)"""
    flips = (gammasgn(a) < 0) ^ (gammasgn(b) < 0) ^ (gammasgn(a + b) < 0)
    magnitude = exp(betaln(a, b))
    return where(flips, -magnitude, magnitude)


@composite
def _without_derivative(x: Floating, role: str) -> SDVariable:
    """`x`, as an argument by which its op cannot be differentiated."""
    return x


@_without_derivative.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, role: str) -> NoReturn:
    raise GradientError(f"it has no derivative by {role}", "Wrap that in sd.stop_gradient.")


def _zeta_slope(s: SDVariable, q: SDVariable) -> SDVariable:
    return -s * zeta(s + 1, q)


def _gamma_density(a: SDVariable, x: SDVariable) -> SDVariable:
    return where(x == math.inf, 0, exp(xlogy(a - 1, x) - x - lgamma(a)))


def _beta_density(a: SDVariable, b: SDVariable, x: SDVariable) -> SDVariable:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


_Lower = elementwise(
    "_gammainc",
    scipy_special("gammainc"),
    lambda g, a, x, y: (g, chain(g, _gamma_density(a, x))),
    real_floating,
)
_Upper = elementwise(
    "_gammaincc",
    scipy_special("gammaincc"),
    lambda g, a, x, y: (g, -chain(g, _gamma_density(a, x))),
    real_floating,
)
_IncompleteBeta = elementwise(
    "_betainc",
    scipy_special("betainc"),
    lambda g, a, b, x, y: (g, g, chain(g, _beta_density(a, b, x))),
    real_floating,
)

_Zeta = elementwise(
    "_zeta",
    scipy_special("zeta"),
    lambda g, s, q, y: (g, chain(g, _zeta_slope(s, q))),
    real_floating,
)


@implements("_zeta")
@composite(op_name="hurwitz_zeta")
def zeta(s: Floating, q: Floating) -> SDVariable:
    """The sum of (q + k)**-s over k >= 0. It is differentiable by q only."""
    return _Zeta().apply(_without_derivative(s, "s"), q)[0]


@implements("gammainc")
@composite
def gammainc(a: Floating, x: Floating) -> SDVariable:
    """The regularised lower incomplete gamma function. It is differentiable by x only."""
    return _Lower().apply(_without_derivative(a, "a"), x)[0]


@implements("gammaincc")
@composite
def gammaincc(a: Floating, x: Floating) -> SDVariable:
    """1 - gammainc(a, x), accurate in the tail. It is differentiable by x only."""
    return _Upper().apply(_without_derivative(a, "a"), x)[0]


@implements("betainc")
@composite
def betainc(a: Floating, b: Floating, x: Floating) -> SDVariable:
    """The regularised incomplete beta function. It is differentiable by x only."""
    return _IncompleteBeta().apply(_without_derivative(a, "a"), _without_derivative(b, "b"), x)[0]
