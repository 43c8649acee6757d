"""SciPy's gamma and beta functions, and the distributions made of them.

Each result has the arguments' broadcast shape.
"""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.function import Gradients
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.special import (
    STIRLING_FROM,
    digamma,
    lgamma,
    stirling_correction,
    stirling_digamma,
)
from samediff.ops.numpy_api.scipy_calls import Special, by_scipy, special
from samediff.ops.primitives.arithmetic import chain, chain_product, floor, signbit, where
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


@beta.gradient
def _(g: SDVariable, y: SDVariable, a: SDVariable, b: SDVariable) -> Gradients:
    at_zero = gamma(a) * gamma(b) * _reciprocal_gamma_slope(a + b)
    return [
        chain(
            g,
            where(
                _is_pole(a + b),
                at_zero + y * digamma(x),
                -chain_product(y, _digamma_step(x, other)),
            ),
        )
        for x, other in ((a, b), (b, a))
    ]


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


def _is_pole(x: SDVariable) -> SDVariable:
    return (x <= 0) & (x == floor(x))


def _digamma_step(x: SDVariable, m: SDVariable) -> SDVariable:
    """digamma(x + m) - digamma(x), also where x is so large that the two would cancel."""
    # A whole step is the same when reflected, which avoids the poles.
    reflects = (m == floor(m)) & (x < 0.5) & (x + m < 0.5)
    x, m = where(reflects, 1 - x, x), where(reflects, -m, m)
    by_stirling = log1p(m / x) + (stirling_digamma(x + m) - stirling_digamma(x))
    is_far = (x >= STIRLING_FROM) & (x + m >= STIRLING_FROM)
    return where(is_far, by_stirling, digamma(x + m) - digamma(x))


def _through_divisor(y: SDVariable, z: SDVariable, rest: SDVariable) -> SDVariable:
    """The slope by z of y = rest / gamma(z), whose zeros lie on the poles of digamma."""
    return where(_is_pole(z), rest * _reciprocal_gamma_slope(z), -y * digamma(z))


def _ratio_slope(y: SDVariable, x: SDVariable, m: SDVariable, factor: Operand = 1) -> SDVariable:
    """The slope by x of y = factor * gamma(x + m) / gamma(x)."""
    at_zero = y * digamma(x + m) + _through_divisor(y, x, factor * gamma(x + m))
    return where(_is_pole(x) & ~_is_pole(x + m), at_zero, y * _digamma_step(x, m))


def _binom_slope_by_choice(n: SDVariable, k: SDVariable) -> SDVariable:
    by_chosen, by_left = (
        _through_divisor(binom(n, k), a + 1, gamma(n + 1) * rgamma(b + 1))
        for a, b in ((k, n - k), (n - k, k))
    )
    return by_chosen - by_left


rgamma: Special = by_scipy("rgamma", x=_reciprocal_gamma_slope)
poch: Special = by_scipy(
    "poch",
    x=lambda x, m: _ratio_slope(poch(x, m), x, m),
    m=lambda x, m: poch(x, m) * digamma(x + m),
)
binom: Special = by_scipy(
    "binom",
    n=lambda n, k: _ratio_slope(binom(n, k), n + (1 - k), k, rgamma(k + 1)),
    k=_binom_slope_by_choice,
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
