import scipy.special

from samediff.ops import math
from samediff.ops.numpy_api.gamma import zeta
from tests.ops.table import Case, uniform

WIDE = uniform(-4, 12, 23)

CASES = [
    Case(math.lgamma, scipy.special.gammaln, [WIDE]),
    Case(math.digamma, scipy.special.digamma, [WIDE]),
    Case(math.polygamma, lambda x, n: scipy.special.polygamma(n, x), [abs(WIDE) + 0.5], {"n": 2}),
    Case(
        lambda q: zeta(2.5, q), lambda q: scipy.special.zeta(2.5, q), [abs(WIDE) + 1], label="zeta"
    ),
]
