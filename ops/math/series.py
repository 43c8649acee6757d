"""Polynomials, from which special functions are built so that they fuse like any arithmetic."""

import math
from collections.abc import Sequence

from samediff.graph.dtypes import FLOAT64, real_dtype
from samediff.graph.variable import SDVariable


def by_precision[T](x: SDVariable, single: T, double: T) -> T:
    """Whichever suits the dtype of `x`."""
    return double if real_dtype(x.dtype) == FLOAT64 else single


def polynomial(x: SDVariable, coefficients: Sequence[float]) -> SDVariable:
    """The sum of coefficients[k] * x**k, of which there are at least two, by Horner's rule."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def sinc_series(x: SDVariable) -> SDVariable:
    """sin(pi x) / (pi x) for |x| <= 1/2."""
    terms = range(by_precision(x, 7, 11))
    return polynomial(x * x, [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in terms])


def sin_pi_over_pi(x: SDVariable) -> SDVariable:
    """sin(pi x) / pi for |x| <= 1/2."""
    return x * sinc_series(x)
