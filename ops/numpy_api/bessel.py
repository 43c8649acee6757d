"""Bessel and Airy functions. Each result has the arguments' broadcast shape.

The modified functions of orders 0 and 1 are compiled: small arguments take the power series, and
large ones the asymptotic series. SciPy computes the others.
"""

import math
from itertools import accumulate

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import SDVariable, constant
from samediff.ops.dispatch import implements
from samediff.ops.math.series import by_precision, polynomial
from samediff.ops.numpy_api.scipy_calls import Special, by_scipy, parts_by_scipy
from samediff.ops.primitives.arithmetic import sign, where
from samediff.ops.primitives.elementary import exp, sqrt
from samediff.ops.primitives.elementwise import require_real


def _bessel_i(order: int, x: SDVariable, scaled: bool) -> SDVariable:
    require_real(x.dtype)
    switch, near_terms, far_terms = by_precision(x, (10, 18, 12), (20, 38, 28))
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
    near = polynomial(0.25 * x * x, powers)
    ratios = (((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, far_terms))
    inverse_powers = list(accumulate(ratios, float.__mul__, initial=1 / math.sqrt(2 * math.pi)))
    far = polynomial(1 / abs(x), inverse_powers)
    if order:
        near, far = 0.5 * x * near, sign(x) * far
    if scaled:
        return where(abs(x) < switch, near * exp(-abs(x)), far / sqrt(abs(x)))
    # exp(|x|) would overflow a little before the result does.
    root = exp(0.5 * abs(x))
    return where(abs(x) < switch, near, root / sqrt(abs(x)) * root * far)


@implements("i0", np.i0)
@composite
def i0(x: Floating) -> SDVariable:
    """The modified Bessel function of order 0."""
    return _bessel_i(0, x, scaled=False)


@implements("i1")
@composite
def i1(x: Floating) -> SDVariable:
    """The modified Bessel function of order 1."""
    return _bessel_i(1, x, scaled=False)


@implements("i0e")
@composite
def i0e(x: Floating) -> SDVariable:
    """exp(-|x|) * i0(x), without overflow."""
    return _bessel_i(0, x, scaled=True)


@implements("i1e")
@composite
def i1e(x: Floating) -> SDVariable:
    """exp(-|x|) * i1(x), without overflow."""
    return _bessel_i(1, x, scaled=True)


def _scaled_slope(f: Special, growth: int, v: SDVariable, x: SDVariable) -> SDVariable:
    near = growth * ((f(v - 1, x) + f(v + 1, x)) / 2 - sign(x) * f(v, x))
    return _unless_far(near, f(v, x), growth, v, x)


def _unless_far(
    near: SDVariable, y: SDVariable, growth: int, v: SDVariable, x: SDVariable
) -> SDVariable:
    """The slope of y, a function times exp(-growth * |x|). Far out the `near` form cancels."""
    w, excess = 1 / abs(x), (4 * v * v - 1) / 8
    series = -0.5 + excess * w * (growth + w * (1 - growth * w * (excess - 3) / 2))
    return where(abs(x) > 2000 * (1 + abs(v)), y / x * series, near)


j0: Special = by_scipy("j0", x=lambda x: -j1(x))
j1: Special = by_scipy("j1", x=lambda x: (j0(x) - jv(2, x)) / 2)
y0: Special = by_scipy("y0", x=lambda x: -y1(x))
y1: Special = by_scipy("y1", x=lambda x: y0(x) - y1(x) / x)
k0: Special = by_scipy("k0", x=lambda x: -k1(x))
k1: Special = by_scipy("k1", x=lambda x: -k0(x) - k1(x) / x)
k0e: Special = by_scipy("k0e", x=lambda x: _unless_far(k0e(x) - k1e(x), k0e(x), -1, constant(0), x))
k1e: Special = by_scipy(
    "k1e", x=lambda x: _unless_far(k1e(x) - k0e(x) - k1e(x) / x, k1e(x), -1, constant(1), x)
)
jv: Special = by_scipy("jv", x=lambda v, x: (jv(v - 1, x) - jv(v + 1, x)) / 2)
yv: Special = by_scipy("yv", x=lambda v, x: (yv(v - 1, x) - yv(v + 1, x)) / 2)
iv: Special = by_scipy("iv", x=lambda v, x: (iv(v - 1, x) + iv(v + 1, x)) / 2)
kv: Special = by_scipy("kv", x=lambda v, x: -(kv(v - 1, x) + kv(v + 1, x)) / 2)
ive: Special = by_scipy("ive", x=lambda v, x: _scaled_slope(ive, 1, v, x))
kve: Special = by_scipy("kve", x=lambda v, x: _scaled_slope(kve, -1, v, x))
implements("yn")(lambda n, x: yv(n // 1, x))
implements("kn")(lambda n, x: kv(n // 1, x))

_airy: list[Special] = parts_by_scipy(
    "airy",
    airy_ai=lambda x: _airy[1](x),
    airy_ai_slope=lambda x: x * _airy[0](x),
    airy_bi=lambda x: _airy[3](x),
    airy_bi_slope=lambda x: x * _airy[2](x),
)
