"""Division by the gaps between eigenvalues or singular values, also where they are repeated.

A function of a decomposition is smooth at a repeated value only if it does not depend on the basis
chosen for that value's space. Then each numerator is 0 there too, and the quotient has a limit.
The limit is 0 for a function of the vectors alone, such as a projector. For one like
V @ diag(f(w)) @ V.T it holds f'(w), which L'Hôpital's rule finds by moving the values apart.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar

from samediff.errors import GradientError
from samediff.graph.composite import composite
from samediff.graph.dtypes import finfo
from samediff.graph.seams import differentiation
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import stack
from samediff.ops.linalg.matrices import is_unused
from samediff.ops.primitives.arithmetic import chain_quotient, conjugated, where
from samediff.ops.primitives.control import branch
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import broadcast, filled

# A linear map from the values (..., n) to the divisors of a matrix.
Gaps = Callable[[SDVariable], SDVariable]

# How far apart LAPACK may leave equal values, in units of the largest one's last place.
ROUNDING = 32

# While one limit is being found others count as constants, or the graph would grow exponentially.
_finding_limit: ContextVar[bool] = ContextVar("samediff_finding_limit", default=False)


def is_finding_limit() -> bool:
    return _finding_limit.get()


def moving_apart(values: SDVariable) -> SDVariable:
    """A direction in which each of the values has a speed of its own."""
    return broadcast(iota(values.sizes[-1], values.dtype) + 1, values.sizes)


def differences(values: SDVariable) -> SDVariable:
    return conjugated(values[..., None, :] - values[..., :, None])


def sums(values: SDVariable) -> SDVariable:
    return values[..., None, :] + values[..., :, None]


def by_column(values: SDVariable) -> SDVariable:
    return values[..., None, :]


def resolution(values: SDVariable) -> SDVariable:
    """The size (..., 1) up to which a value or a gap is rounding error."""
    largest = abs(values).max(-1, keepdims=True, initial=0)
    return ROUNDING * float(finfo(values.dtype).eps) * largest


def over_gaps(
    values: SDVariable, g_values: SDVariable, terms: Sequence[tuple[SDVariable, Gaps]]
) -> list[SDVariable]:
    """Each numerator over its gaps. The gap between a value and itself gives 0."""
    closed = [abs(gaps(values)) <= resolution(values)[..., None] for _, gaps in terms]
    quotients = [
        where(is_closed, 0, chain_quotient(numerator, gaps(values)))
        for (numerator, gaps), is_closed in zip(terms, closed)
    ]
    if is_unused(g_values) or is_finding_limit():
        return quotients
    apart = moving_apart(values)
    opening = [is_closed & (gaps(apart) != 0) for (_, gaps), is_closed in zip(terms, closed)]

    def limits() -> list[SDVariable]:
        moving = rates([numerator for numerator, _ in terms], values, apart)
        return [
            where(opens, chain_quotient(rate, gaps(apart)), 0)
            for (_, gaps), opens, rate in zip(terms, opening, moving)
        ]

    repeated = stack([opens.any() for opens in opening]).any()
    found = branch(repeated, limits, lambda: [filled(0, q.sizes, q.dtype) for q in quotients])
    return [quotient + _limit_at_gap(limit) for quotient, limit in zip(quotients, found)]


def rates(
    numerators: Sequence[SDVariable], values: SDVariable, direction: SDVariable
) -> Sequence[SDVariable]:
    """How fast the numerators change as the values move; NaN if they have no derivative."""
    token = _finding_limit.set(True)
    try:
        found: Sequence[SDVariable] = differentiation["jvp"](numerators, [values], [direction])
        return found
    except GradientError:
        return [filled(math.nan, x.sizes, x.dtype) for x in numerators]
    finally:
        _finding_limit.reset(token)


@composite
def _limit_at_gap(x: SDVariable) -> SDVariable:
    return x


@_limit_at_gap.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable | None:
    return None if is_finding_limit() else g
