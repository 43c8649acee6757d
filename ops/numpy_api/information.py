"""SciPy's entropies, links and losses. Each result has the arguments' broadcast shape."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.function import Gradients
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.series import by_precision, polynomial
from samediff.ops.primitives.arithmetic import (
    chain,
    chain_over,
    chain_product,
    maximum,
    minimum,
    where,
)
from samediff.ops.primitives.elementary import exp, expm1, hypot, log, log1p
from samediff.ops.primitives.elementwise import require_real


@implements("xlogy")
@composite
def xlogy(x: Floating, y: Floating) -> SDVariable:
    """x * log(y), and 0 where x is 0."""
    return where(y != y, y, chain_product(x, log(y)))


@implements("xlog1py")
@composite
def xlog1py(x: Floating, y: Floating) -> SDVariable:
    """x * log(1 + y), and 0 where x is 0."""
    return where(y != y, y, chain_product(x, log1p(y)))


@implements("entr")
@composite
def entr(x: Floating) -> SDVariable:
    """-x * log(x); 0 at 0, and -inf below it."""
    require_real(x.dtype)
    return where(x < 0, -math.inf, -chain_product(x, log(x)))


@entr.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -1 - log(x))


@composite
def _log_ratio(x: Floating, y: Floating) -> SDVariable:
    """log(x / y) for x, y >= 0, also where the ratio is near 1 or out of range."""
    low, high = abs(minimum(x, y)), maximum(x, y)
    excess = (high - low) / low
    magnitude = where(excess < math.inf, log1p(excess), log(high) - log(low))
    return where(x < y, -magnitude, magnitude)


@_log_ratio.gradient
def _(g: SDVariable, _: SDVariable, x: SDVariable, y: SDVariable) -> Gradients:
    return [chain_over(g, x), -chain_over(g, y)]


@implements("rel_entr")
@composite
def rel_entr(x: Floating, y: Floating) -> SDVariable:
    """x * log(x / y); 0 where x is 0, and inf if either is negative."""
    require_real(x.dtype)
    inside = where((x < 0) | (y < 0), math.inf, chain_product(x, _log_ratio(x, y)))
    return where((x != x) | (y != y), math.nan, inside)


@rel_entr.gradient
def _(g: SDVariable, _: SDVariable, x: SDVariable, y: SDVariable) -> Gradients:
    return [chain(g, _log_ratio(x, y) + 1), -chain(g, chain_over(x, y))]


@implements("kl_div")
@composite
def kl_div(x: Floating, y: Floating) -> SDVariable:
    """rel_entr(x, y) - x + y"""
    return rel_entr(x, y) + (y - x)


@kl_div.gradient
def _(g: SDVariable, _: SDVariable, x: SDVariable, y: SDVariable) -> Gradients:
    return [chain(g, _log_ratio(x, y)), chain(g, 1 - chain_over(x, y))]


@implements("logit")
@composite
def logit(x: Floating) -> SDVariable:
    """log(x / (1 - x)), the inverse of the sigmoid."""
    return where(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x)))


@logit.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, _logit_slope(x))


@composite
def _logit_slope(x: Floating) -> SDVariable:
    return 1 / (x * (1 - x))


@_logit_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, (2 * x - 1) * y * y)


@implements("exp10")
@composite
def exp10(x: Floating) -> SDVariable:
    """10 raised to x."""
    return 10**x


def _exprel_series(x: SDVariable) -> SDVariable:
    """(exp(x) - 1) / x for |x| <= 1."""
    return polynomial(x, [1 / math.factorial(k + 1) for k in range(by_precision(x, 12, 20))])


def _expm1_over(x: SDVariable, divisor: SDVariable) -> SDVariable:
    """(exp(x) - 1) / divisor, also where only the quotient is in range."""
    half = expm1(0.5 * x)
    return half / divisor * (half + 2)


@implements("exprel")
@composite
def exprel(x: Floating) -> SDVariable:
    """(exp(x) - 1) / x, which is smooth at 0."""
    return where(abs(x) < 1, _exprel_series(x), where(x == math.inf, x * x, _expm1_over(x, x)))


def _boxcox(base: SDVariable, logarithm: SDVariable, power: SDVariable) -> SDVariable:
    exponent = chain_product(power, logarithm)
    near = logarithm * _exprel_series(exponent)
    # At 0 the logarithm is infinite, and would lose the slope.
    small = where(base == 0, base**power, exp(exponent))
    far = where(exponent < 0, (small - 1) / power, _expm1_over(exponent, power))
    return where(abs(exponent) < 1, near, far)


@implements("boxcox")
@composite
def boxcox(x: Floating, power: Floating) -> SDVariable:
    """(x**power - 1) / power, which is log(x) for a power of 0, and smooth there."""
    return _boxcox(x, log(x), power)


@implements("boxcox1p")
@composite
def boxcox1p(x: Floating, power: Floating) -> SDVariable:
    """boxcox(1 + x, power), accurate near x = 0."""
    return _boxcox(1 + x, log1p(x), power)


def _log_of_inverse_boxcox(y: SDVariable, power: SDVariable) -> SDVariable:
    u = chain_product(power, y)
    series = polynomial(-u, [1 / (k + 1) for k in range(by_precision(u, 9, 19))])
    return where(abs(u) < 0.1, y * series, log1p(u) / power)


@implements("inv_boxcox")
@composite
def inv_boxcox(y: Floating, power: Floating) -> SDVariable:
    """The x whose `boxcox` is y."""
    return exp(_log_of_inverse_boxcox(y, power))


@implements("inv_boxcox1p")
@composite
def inv_boxcox1p(y: Floating, power: Floating) -> SDVariable:
    """The x whose `boxcox1p` is y."""
    return expm1(_log_of_inverse_boxcox(y, power))


@implements("huber")
@composite
def huber(delta: Floating, r: Floating) -> SDVariable:
    """r * r / 2 up to |r| = delta, and linear beyond; inf for a negative delta."""
    require_real(delta.dtype)
    loss = where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return where(delta < 0, math.inf, loss)


@implements("pseudo_huber")
@composite
def pseudo_huber(delta: Floating, r: Floating) -> SDVariable:
    """delta**2 (sqrt(1 + (r / delta)**2) - 1), a smooth `huber`."""
    loss = delta * r * chain_over(r, hypot(delta, r) + delta)
    return where((delta < 0) | (abs(r) == math.inf), math.inf, loss)
