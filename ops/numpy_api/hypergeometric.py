"""Hypergeometric functions, and the integrals and orthogonal polynomials that are cases of them.

SciPy computes them all. Each result has the arguments' broadcast shape.
"""

import math
from functools import wraps
from typing import Any

from samediff.graph.dtypes import INT64, Array
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.numpy_api.elementwise import sinc
from samediff.ops.numpy_api.information import exprel
from samediff.ops.numpy_api.scipy_calls import Slope, Special, by_scipy, parts_by_scipy, special
from samediff.ops.primitives.arithmetic import chain_product, where
from samediff.ops.primitives.elementary import cos, exp, log, sin
from samediff.ops.primitives.elementwise import scipy_special

hyp0f1: Special = by_scipy("hyp0f1", x=lambda b, x: hyp0f1(b + 1, x) / b)
hyp1f1: Special = by_scipy(
    "hyp1f1", x=lambda a, b, x: chain_product(a / b, hyp1f1(a + 1, b + 1, x))
)
hyp2f1: Special = by_scipy(
    "hyp2f1", x=lambda a, b, c, x: chain_product(a * b / c, hyp2f1(a + 1, b + 1, c + 1, x))
)
hyperu: Special = by_scipy("hyperu", x=lambda a, b, x: chain_product(-a, hyperu(a + 1, b + 1, x)))

# The usual forms of these slopes cancel or divide 0 by 0.
by_scipy("ellipk", m=lambda m: math.pi / 8 * hyp2f1(1.5, 1.5, 2, m))
by_scipy("ellipe", m=lambda m: -math.pi / 8 * hyp2f1(0.5, 1.5, 2, m))
by_scipy("dawsn", x=lambda x: hyp1f1(1, 0.5, -x * x))
by_scipy("spence", x=lambda x: -1 / exprel(log(x)))

by_scipy("erfi", x=lambda x: 2 / math.sqrt(math.pi) * exp(x * x))
by_scipy("exp1", x=lambda x: -exp(-x) / x)
by_scipy("expi", x=lambda x: exp(x) / x)
expn: Special = by_scipy(
    "expn", x=lambda n, x: -where(n == 0, exp(-x) * (1 + x) / x / x, expn(n - 1, x))
)
parts_by_scipy(
    "sici", sine_integral=lambda x: sinc(x / math.pi), cosine_integral=lambda x: cos(x) / x
)
parts_by_scipy(
    "fresnel",
    fresnel_sine=lambda x: sin(math.pi / 2 * x * x),
    fresnel_cosine=lambda x: cos(math.pi / 2 * x * x),
)


def _polynomial(name: str, slope: Slope) -> Special:
    """A family whose first argument is the degree n, and whose last is x."""

    def compute(n: Array, *others: Array) -> Any:
        # Only for integers does SciPy use the recurrence, which stays accurate at high degrees.
        degree = n.astype(INT64) if (n % 1 == 0).all() else n
        return scipy_special(name)(degree, *others).astype(n.dtype)

    @wraps(slope)
    def unless_constant(n: SDVariable, *others: SDVariable) -> SDVariable:
        return where(n == 0, 0, slope(n, *others))

    return implements(name)(special(name, compute, x=unless_constant))


gegenbauer: Special = _polynomial(
    "eval_gegenbauer", lambda n, a, x: 2 * a * gegenbauer(n - 1, a + 1, x)
)
_polynomial("eval_legendre", lambda n, x: gegenbauer(n - 1, 1.5, x))
chebyu = _polynomial("eval_chebyu", lambda n, x: 2 * gegenbauer(n - 1, 2, x))
_polynomial("eval_chebyt", lambda n, x: n * chebyu(n - 1, x))
hermite: Special = _polynomial("eval_hermite", lambda n, x: 2 * n * hermite(n - 1, x))
hermitenorm: Special = _polynomial("eval_hermitenorm", lambda n, x: n * hermitenorm(n - 1, x))
genlaguerre: Special = _polynomial(
    "eval_genlaguerre", lambda n, a, x: -genlaguerre(n - 1, a + 1, x)
)
_polynomial("eval_laguerre", lambda n, x: -genlaguerre(n - 1, 1, x))
jacobi: Special = _polynomial(
    "eval_jacobi", lambda n, a, b, x: (n + a + b + 1) / 2 * jacobi(n - 1, a + 1, b + 1, x)
)
