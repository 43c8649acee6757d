"""NumPy's and SciPy's functions that no namespace has under a name of its own.

Importing a module registers its functions.
"""

from samediff.ops.numpy_api import (
    bessel,
    calculus,
    elementwise,
    emath,
    gamma,
    histograms,
    hypergeometric,
    information,
    inspection,
    joining,
    lambert,
    matrices,
    normal,
    polynomials,
    quantiles,
    rearranging,
    representation,
    searching,
    statistics,
    ufunc_methods,
    ufuncs,
)

__all__ = [
    "bessel", "calculus", "elementwise", "emath", "gamma", "histograms", "hypergeometric",
    "information", "inspection", "joining", "lambert", "matrices", "normal", "polynomials",
    "quantiles", "rearranging", "representation", "searching", "statistics", "ufunc_methods",
    "ufuncs",
]  # fmt: skip
