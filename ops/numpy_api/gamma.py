"""SciPy's gamma and beta functions, and the distributions made of them.

Each result has the arguments' broadcast shape.
"""

from __future__ import annotations

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.special import STIRLING_FROM, digamma, lgamma, stirling_correction
from samediff.ops.numpy_api.scipy_calls import Special, by_scipy, special
from samediff.ops.primitives.arithmetic import chain, floor, signbit, where
from samediff.ops.primitives.elementary import cos, exp, log, log1p, sqrt
from samediff.ops.primitives.elementwise import (
    Unary,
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
    is_pole = (y != y) & (total == total)
    return where(abs(total) == math.inf, -total, where(is_pole, math.inf, y))


@implements("beta")
@composite
def beta(a: Floating, b: Floating) -> SDVariable:
    """gamma(a) gamma(b) / gamma(a + b)"""
    flips = (gammasgn(a) < 0) ^ (gammasgn(b) < 0) ^ (gammasgn(a + b) < 0)
    magnitude = exp(betaln(a, b))
    return where(flips, -magnitude, magnitude)


def _power_near_zero(x: SDVariable, logarithm: SDVariable, p: SDVariable) -> tuple[SDVariable, ...]:
    """x**p as a factor and an exponent. At 0 only the power itself has the right slope."""
    return where(x == 0, x**p, 1), where(x == 0, 0, p * logarithm)


def _gamma_density(a: SDVariable, x: SDVariable) -> SDVariable:
    factor, exponent = _power_near_zero(x, log(x), a - 1)
    return where(x == math.inf, 0, factor * exp(exponent - x - lgamma(a)))


def _beta_density(a: SDVariable, b: SDVariable, x: SDVariable) -> SDVariable:
    left, left_exponent = _power_near_zero(x, log(x), a - 1)
    right, right_exponent = _power_near_zero(1 - x, log1p(-x), b - 1)
    return left * right * exp(left_exponent + right_exponent - betaln(a, b))


def _student_density(df: SDVariable, t: SDVariable) -> SDVariable:
    return exp(-(df + 1) / 2 * log1p(t * t / df) - betaln(df / 2, 0.5)) / sqrt(df)


def _reciprocal_gamma_slope(x: SDVariable) -> SDVariable:
    """Below 1/2 by reflection, since the zeros of the function lie on the poles of digamma."""
    reflected = cos(math.pi * x) * gamma(1 - x) - rgamma(x) * digamma(1 - x)
    return where(x < 0.5, reflected, -rgamma(x) * digamma(x))


rgamma: Special = by_scipy("rgamma", x=_reciprocal_gamma_slope)
poch: Special = by_scipy(
    "poch",
    x=lambda x, m: poch(x, m) * (digamma(x + m) - digamma(x)),
    m=lambda x, m: poch(x, m) * digamma(x + m),
)
binom: Special = by_scipy(
    "binom",
    n=lambda n, k: binom(n, k) * (digamma(n + 1) - digamma(n - k + 1)),
    k=lambda n, k: binom(n, k) * (digamma(n - k + 1) - digamma(k + 1)),
)
zeta: Special = implements("_zeta")(
    special("hurwitz_zeta", scipy_special("zeta"), q=lambda s, q: -s * zeta(s + 1, q))
)

# Distribution functions and their inverses.
gammainc = by_scipy("gammainc", x=_gamma_density)
gammaincc = by_scipy("gammaincc", x=lambda a, x: -_gamma_density(a, x))
gammaincinv: Special = by_scipy(
    "gammaincinv", p=lambda a, p: 1 / _gamma_density(a, gammaincinv(a, p))
)
gammainccinv: Special = by_scipy(
    "gammainccinv", p=lambda a, p: -1 / _gamma_density(a, gammainccinv(a, p))
)
betainc = by_scipy("betainc", x=_beta_density)
betaincc = by_scipy("betaincc", x=lambda a, b, x: -_beta_density(a, b, x))
betaincinv: Special = by_scipy(
    "betaincinv", p=lambda a, b, p: 1 / _beta_density(a, b, betaincinv(a, b, p))
)
chdtr = by_scipy("chdtr", x=lambda df, x: _gamma_density(df / 2, x / 2) / 2)
chdtrc = by_scipy("chdtrc", x=lambda df, x: -_gamma_density(df / 2, x / 2) / 2)
pdtr = by_scipy("pdtr", m=lambda k, m: -_gamma_density(floor(k) + 1, m))
pdtrc = by_scipy("pdtrc", m=lambda k, m: _gamma_density(floor(k) + 1, m))
stdtr = by_scipy("stdtr", t=_student_density)
stdtrit: Special = by_scipy("stdtrit", p=lambda df, p: 1 / _student_density(df, stdtrit(df, p)))
