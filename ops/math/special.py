"""The logarithm of the gamma function, and its derivatives of every order.

Each is plain arithmetic with at most two logarithms, so it fuses with the likelihood around it.
A negative x is reflected to 1 - x. From there, small arguments are moved into [1, 2) by
gamma(x + 1) = x gamma(x), and large ones take Stirling's series.
"""

import math
from typing import NamedTuple

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_order
from samediff.graph.variable import SDVariable
from samediff.ops.math.series import by_precision, polynomial, sin_pi_over_pi
from samediff.ops.primitives.arithmetic import chain, floor, rint, where
from samediff.ops.primitives.elementary import log
from samediff.ops.primitives.elementwise import require_real

__all__ = ["digamma", "lgamma", "polygamma"]

STIRLING_FROM = 8
# B(2), B(4), ...
_BERNOULLI = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330,
)  # fmt: skip

# Chebyshev fits on 0 <= t <= 1 in powers of t - 1/2, for float32 and float64. The zeros of each
# function are factored out, which keeps the relative error small around them.
# lgamma(1 + t) / (t (t - 1))
_LGAMMA_FITS = (
    (
        0.483128951, -0.145959697, 0.0629112789, -0.0313190425, 0.016803567, -0.00927653644,
        0.00535511656, -0.00397213376, 0.00238831134,
    ),
    (
        0.4831289505409809, -0.14595989591430608, 0.06291140107458168, -0.0313084875010217,
        0.01679709862898276, -0.009425622447061077, 0.005446457956850198, -0.003212074148968353,
        0.0019229132430031888, -0.0011644126224041502, 0.0007115650250304279,
        -0.0004380224528708151, 0.0002708950296280356, -0.00016865016226225166,
        0.00010771545393886628, -6.765020809380933e-05, 3.4988964640274815e-05,
        -2.2062867871136606e-05, 2.8340547351058232e-05, -1.804276273750087e-05,
    ),
)  # fmt: skip
# digamma(1 + t) / (t - root), where the root is the sum of a float32 and a correction.
_DIGAMMA_ROOT = (0.4616321325302124, 1.2438149938918909e-08)
_DIGAMMA_FITS = (
    (
        0.951055896, -0.423627435, 0.240538453, -0.148402238, 0.0951162218, -0.0620070689,
        0.0393694193, -0.0260488822, 0.0239090714, -0.0159063176,
    ),
    (
        0.9510558760318328, -0.4236274212814573, 0.24054248424078478, -0.14840492305485808,
        0.09498872445354183, -0.06192213319072707, 0.0407608338843387, -0.026975800029253667,
        0.017907250563619775, -0.011908146513976738, 0.007926972735646359, -0.005280903066090605,
        0.0035187504361950134, -0.002337552647103118, 0.0015580749137213761,
        -0.0010776863967234226, 0.0007184107969046378, -0.00035476352053371977,
        0.00023650171719339814, -0.0003783907897248858, 0.0002522590506964885,
    ),
)  # fmt: skip


class _Reduced(NamedTuple):
    """A small z >= 0 whose gamma is gamma(1 + t) times `factor`, or over it if z < 1."""

    t: SDVariable
    factor: SDVariable
    factor_slope: SDVariable


def _reduced(z: SDVariable) -> _Reduced:
    t = z - floor(z)
    factor, slope = where(z < 1, z, where(z < 2, 1, t + 1)), ((z < 1) | (z >= 2)).astype(z.dtype)
    for k in range(2, STIRLING_FROM - 1):
        counts = z >= k + 1
        slope = where(counts, slope * (t + k) + factor, slope)
        factor = where(counts, factor * (t + k), factor)
    return _Reduced(t, factor, slope)


def _reflected(x: SDVariable) -> SDVariable:
    require_real(x.dtype)
    return where(x < 0, 1 - x, x)


def _bernoulli_numbers(x: SDVariable) -> list[tuple[int, float]]:
    """As many pairs (2k, B(2k)) as the dtype of `x` can tell apart."""
    return list(zip(range(2, by_precision(x, 10, 22), 2), _BERNOULLI))


def _pi_cot_pi(x: SDVariable) -> SDVariable:
    r = x - rint(x)
    return math.pi * sin_pi_over_pi(0.5 - abs(r)) / sin_pi_over_pi(r)


def stirling_correction(z: SDVariable) -> SDVariable:
    """lgamma(z) - ((z - 1/2) log(z) - z + log(2 pi) / 2), for z >= 8."""
    w = 1 / z
    return w * polynomial(w * w, [b / (m * (m - 1)) for m, b in _bernoulli_numbers(z)])


def stirling_digamma(z: SDVariable) -> SDVariable:
    """digamma(z) - log(z), for z >= 8."""
    w = 1 / z
    return -w * (0.5 + w * polynomial(w * w, [b / m for m, b in _bernoulli_numbers(z)]))


@composite
def lgamma(x: Floating) -> SDVariable:
    """log|gamma(x)|, with the shape of `x`. It is infinite at 0 and the negative integers.

    >>> np.exp(lgamma(SameDiff().constant([1, 5]))).eval().round(12).tolist()
    [1.0, 24.0]
    """
    z = _reflected(x)
    t, factor, _ = _reduced(z)
    is_small = z < STIRLING_FROM
    logarithm = log(where(is_small, factor, z))
    near = t * (t - 1) * polynomial(t - 0.5, by_precision(x, *_LGAMMA_FITS))
    far = (z - 0.5) * (logarithm - 1) + (stirling_correction(z) + math.log(2 * math.pi) / 2 - 0.5)
    y = where(is_small, near + where(z < 1, -logarithm, logarithm), far)
    sine = abs(sin_pi_over_pi(x - rint(x)))
    # As in SciPy, -inf is passed on.
    return where(x < 0, where(sine > 0, -log(sine) - y, where(x == -math.inf, x, math.inf)), y)


@lgamma.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, digamma(x))


@composite
def digamma(x: Floating) -> SDVariable:
    """The derivative of `lgamma`, with the shape of `x`. It is NaN at the negative integers."""
    z = _reflected(x)
    t, factor, slope = _reduced(z)
    from_root = t - _DIGAMMA_ROOT[0] - _DIGAMMA_ROOT[1]
    near = from_root * polynomial(t - 0.5, by_precision(x, *_DIGAMMA_FITS))
    near = near + where(z < 1, -slope, slope) / factor
    y = where(z < STIRLING_FROM, near, log(z) + stirling_digamma(z))
    return where(x < 0, where(x == floor(x), math.nan, y - _pi_cot_pi(x)), y)


@digamma.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, polygamma(x, 1))


@composite
def polygamma(x: Floating, n: int) -> SDVariable:
    """The n-th derivative of `digamma`, with the shape of `x`."""
    require_order(n, "n", most=170)  # Beyond that, n! overflows.
    if n == 0:
        return digamma(x)
    magnitude = float(math.factorial(n)) * _hurwitz_zeta(n + 1, _reflected(x))
    # Each derivative of c = pi cot(pi x) is a polynomial in c, because c' = -(pi**2 + c**2).
    derivative = np.poly1d([1, 0])
    for _ in range(n):
        derivative = -np.poly1d([1, 0, math.pi**2]) * derivative.deriv()
    reflection = -magnitude - polynomial(_pi_cot_pi(x), derivative.coeffs[::-1].tolist())
    return where(x < 0, reflection, magnitude if n % 2 else -magnitude)


@polygamma.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, n: int) -> SDVariable:
    return chain(g, polygamma(x, n + 1))


def _hurwitz_zeta(s: int, z: SDVariable) -> SDVariable:
    """The sum of (z + k)**-s over k >= 0: the first terms one by one, then Euler-Maclaurin."""
    first = STIRLING_FROM + s
    w = 1 / (z + first)
    corrections = [b * math.comb(s + m - 2, m - 1) / m for m, b in _bernoulli_numbers(z)]
    total = w ** (s - 1) * (1 / (s - 1) + w * (0.5 + w * polynomial(w * w, corrections)))
    for k in reversed(range(first)):
        total = total + (1 / (z + k if k else z)) ** s
    return total
