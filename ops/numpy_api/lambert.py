"""Lambert's W function, and Wright's omega, which is W of an exponential."""

from samediff.graph.composite import composite
from samediff.graph.dtypes import COMPLEX128, FLOAT64, INT64
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.numpy_api.scipy_calls import Special, by_scipy
from samediff.ops.primitives.arithmetic import chain_over
from samediff.ops.primitives.elementary import exp
from samediff.ops.primitives.elementwise import elementwise, scipy_special

_LambertW = elementwise(
    "_lambertw",
    scipy_special("lambertw"),
    lambda g, z, k, tol, w: (chain_over(g, z + exp(w)), None, None),
    lambda _: (COMPLEX128, INT64, FLOAT64, COMPLEX128),
)


@implements("_lambertw")
@composite
def lambertw(z: SDVariable, k: SDVariable, tol: SDVariable) -> SDVariable:
    """The complex128 w on branch `k` with w * exp(w) = z, to a relative error of `tol`."""
    return _LambertW().apply(z, k, tol)[0]


wrightomega: Special = by_scipy("wrightomega", x=lambda x: wrightomega(x) / (1 + wrightomega(x)))
