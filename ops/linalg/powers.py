"""Powers and exponentials of matrices, and chains of products."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from samediff.errors import ArgumentError, MatrixShapeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT32, INT64, real_dtype
from samediff.graph.shapes import as_int
from samediff.graph.variable import SDVariable, constant
from samediff.ops.dispatch import implements
from samediff.ops.linalg.matrices import identity_matrix, square
from samediff.ops.linalg.norms import matrix_norm
from samediff.ops.linalg.systems import inv, solve
from samediff.ops.primitives.arithmetic import ceil, stop_gradient, where
from samediff.ops.primitives.control import loop
from samediff.ops.primitives.elementary import log
from samediff.ops.primitives.indexing import Gather
from samediff.ops.primitives.movement import broadcast

__all__ = ["expm", "matrix_power", "multi_dot"]

# The degree of a Padé approximant, and the 1-norm up to which it is exact to rounding.
_PADE_SINGLE, _PADE_DOUBLE = (7, 3.9), (13, 5.3)
# What an open size counts as when an order of products is chosen.
_LIKELY_SIZE = 1000


@implements(np.linalg.matrix_power)
@composite
def matrix_power(a: SDVariable, n: int) -> SDVariable:
    """a (..., m, m) multiplied by itself `n` times. A negative power is one of the inverse."""
    a, n = square(a), as_int(n, "the power")
    if n == 0:
        return broadcast(identity_matrix(a.sizes[-1], a.dtype), a.sizes)
    power = base = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if digit == "1" else power @ power
    return power


@composite
def expm(a: Floating) -> SDVariable:
    """The matrix exponentials of a (..., n, n), by scaling and squaring."""
    a, real = square(a), real_dtype(a.dtype)
    degree, reach = _PADE_SINGLE if real == FLOAT32 else _PADE_DOUBLE
    excess = matrix_norm(stop_gradient(a), ord=1, keepdims=True) / reach
    halvings = where((excess > 1) & (excess < math.inf), ceil(log(excess) / math.log(2)), 0)
    halvings = halvings.astype(INT64)
    scale = Gather()(constant(0.5 ** np.arange(np.finfo(real).maxexp + 1), real), halvings)
    most = halvings.max(initial=0)

    def squared(step: SDVariable, _: SDVariable, y: SDVariable) -> list[SDVariable]:
        return [step + 1 < most, where(step < halvings, y @ y, y)]

    start = [most > 0, _pade(a * scale, degree)]
    return loop(squared, start, None, conditional=True).final[1]


def _pade(a: SDVariable, degree: int) -> SDVariable:
    """The ratio p(a) / p(-a) of polynomials that agrees best with the exponential at 0."""
    factors = [math.comb(degree, i) / math.perm(2 * degree, i) for i in range(degree + 1)]
    second = a @ a
    fourth = second @ second
    powers = [identity_matrix(a.sizes[-1], a.dtype), second, fourth, fourth @ second]

    def in_even_powers(factors: Sequence[float]) -> SDVariable:
        low, high = (
            [factor * power for factor, power in zip(factors[:4], powers)],
            [factor * power for factor, power in zip(factors[4:], powers[1:])],
        )
        total = sum(low[1:], low[0])
        return total + powers[3] @ sum(high[1:], high[0]) if high else total

    even, odd = in_even_powers(factors[::2]), a @ in_even_powers(factors[1::2])
    return solve(even - odd, even + odd)


@implements(np.linalg.multi_dot)
@composite
def multi_dot(arrays: Sequence[SDVariable]) -> SDVariable:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    if len(arrays) < 2:
        raise ArgumentError("there must be at least two arrays")
    if any(x.ndim != 2 for x in arrays[1:-1]) or any(x.ndim not in (1, 2) for x in arrays):
        raise MatrixShapeError("the arrays must be matrices; only the ends may be vectors")
    outer = [x.sizes[axis] if x.ndim == 2 else 1 for x, axis in ((arrays[0], 0), (arrays[-1], 1))]
    edges = [outer[0], *(x.sizes[0] for x in arrays[1:]), outer[1]]
    sizes = [n if isinstance(n, int) else _LIKELY_SIZE for n in edges]

    @cache
    def best_split(start: int, stop: int) -> tuple[int, int]:
        """The cost of multiplying arrays[start:stop], and where its last product divides them."""
        costs = (
            (best_split(start, i)[0] + best_split(i, stop)[0] + sizes[start] * n * sizes[stop], i)
            for i, n in enumerate(sizes[start + 1 : stop], start + 1)
        )
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> SDVariable:
        split = best_split(start, stop)[1]
        return arrays[start] if split == start else product(start, split) @ product(split, stop)

    return product(0, len(arrays))
