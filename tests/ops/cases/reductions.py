import numpy as np
import scipy.special

from samediff.ops import base, math
from tests.ops.table import Case, complex_normal, integers, normal, same

X, INTS = normal(3, 4, 21), integers(-3, 4, 5, 9, dtype="int8")
REDUCTIONS = [np.sum, np.prod, np.max, np.min, np.mean, np.var, np.std]
PRODUCTS = [
    *(((5,), (5,)), ((3, 5), (5,)), ((5,), (5, 4)), ((7, 19), (19, 35)), ((2, 3, 5), (5, 4))),
    *(((2, 1, 3, 5), (4, 5, 2)), ((3, 5), (2, 5, 4)), ((3, 0), (0, 2)), ((3, 1), (1, 2))),
]

CASES = [
    *(same(f, X, axis=axis) for f in REDUCTIONS for axis in (None, 1)),
    *(same(f, X, axis=(0, -1), keepdims=True) for f in REDUCTIONS),
    *(same(f, INTS, axis=0) for f in (np.sum, np.prod, np.max, np.mean, np.any, np.all, np.cumsum)),
    *(same(f, complex_normal(3, 4), axis=1) for f in (np.sum, np.prod, np.var, np.cumprod)),
    *(same(f, X, axis=axis) for f in (np.argmax, np.argmin) for axis in (None, 0, -1)),
    *(same(f, X, axis=axis) for f in (np.cumsum, np.cumprod) for axis in (1, -1)),
    same(np.var, X, ddof=1),
    same(lambda x: np.mean(x, axis=-1, where=x > -1), X, label="mean where"),
    same(lambda x: np.max(x, axis=0, where=x < 0, initial=-9), X, label="max where"),
    Case(
        base.cumsum,
        lambda x, **_: np.cumsum(x[::-1])[::-1] - x,
        [normal(9)],
        {"exclusive": True, "reverse": True},
    ),
    Case(math.log_sum_exp, scipy.special.logsumexp, [X]),
    Case(math.log_sum_exp, scipy.special.logsumexp, [X], {"axis": 1, "keepdims": True}),
    *(same(np.matmul, normal(*a), normal(*b, seed=1)) for a, b in PRODUCTS),
    same(np.matmul, complex_normal(3, 4), complex_normal(4, 2)),
    same(np.matmul, INTS, INTS.T),
    same(np.dot, X, normal(2, 21, 3)),
    same(np.tensordot, X, normal(21, 3, 2), axes=((0, 2), (1, 0))),
]
