"""Modified Bessel functions of orders 0 and 1. Each result has the shape of `x`.

Small arguments take the power series, and large ones the asymptotic series.
"""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.series import by_precision, polynomial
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
