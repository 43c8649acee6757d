"""Elementary functions on float32 and float64 scalars and vectors.

On one target a result has the same bits at every vector width. Infinities, NaN, signed zeros and
subnormal numbers behave as in C99.
"""

from collections.abc import Callable

from samediff.compiler.llvm.elementary.error_function import erf, erfc
from samediff.compiler.llvm.elementary.exponential import exp, expm1
from samediff.compiler.llvm.elementary.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from samediff.compiler.llvm.elementary.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from samediff.compiler.llvm.elementary.logarithm import log, log1p
from samediff.compiler.llvm.elementary.powers import hypot, power
from samediff.compiler.llvm.elementary.trigonometric import cos, sin, tan
from samediff.compiler.llvm.values import Value

# The largest error in units in the last place, for both dtypes and on every target.
ULP_BOUNDS: dict[Callable[..., Value], float] = {
    exp: 1.5,
    expm1: 2,
    log: 1.25,
    log1p: 2,
    power: 1.25,
    hypot: 1.5,
    sin: 2,
    cos: 2,
    tan: 4,
    arcsin: 2.5,
    arccos: 1.5,
    arctan: 2,
    arctan2: 2,
    sinh: 2.5,
    cosh: 2.5,
    tanh: 3,
    arcsinh: 2.5,
    arccosh: 2.5,
    arctanh: 2.5,
    erf: 2.5,
    erfc: 4,
}

# By the op_name of the elementwise primitive.
FUNCTIONS: dict[str, Callable[..., Value]] = {f.__name__: f for f in ULP_BOUNDS}
