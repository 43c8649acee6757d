"""Triangular factors and substitution, each in the form that suits the declared size.

Tiny and small problems are written as simpler ops, which fuse, and run side by side in a batch.
Nothing here checks its input or is differentiated: the callers give the rules for whole matrices.
"""

from typing import NamedTuple

from samediff.graph.shapes import broadcast_shapes
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import moveaxis
from samediff.ops.linalg import lapack, looped, unrolled
from samediff.ops.primitives.arithmetic import stop_gradient
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import broadcast, filled

LARGEST_UNROLLED = 4
LARGEST_LOOPED = 20


class Factors(NamedTuple):
    """a[order] = L @ U, where L has a unit diagonal and both are in `packed`."""

    packed: SDVariable
    order: SDVariable
    parity: SDVariable


def is_tiny(n: Dim) -> bool:
    return isinstance(n, int) and 0 < n <= LARGEST_UNROLLED


def is_small(n: Dim) -> bool:
    return isinstance(n, int) and 0 < n <= LARGEST_LOOPED


def cholesky(a: SDVariable) -> SDVariable:
    """The lower factor, with a zero on its diagonal if there is none."""
    n = a.sizes[-1]
    if is_tiny(n):
        return unrolled.cholesky(a)
    return looped.cholesky(a) if is_small(n) else lapack.CholeskyFactor()(a.mT).mT


def lu(a: SDVariable) -> Factors:
    a, n = stop_gradient(a), a.sizes[-1]
    form = unrolled.lu if is_tiny(n) else looped.lu if is_small(n) else lapack.LuFactors()
    return Factors(*form(a))


def substitute(
    a: SDVariable, b: SDVariable, lower: bool, adjoint: bool, unit_diagonal: bool
) -> SDVariable:
    """The x with a @ x = b, for one triangle of `a` or for that triangle's adjoint."""
    if is_tiny(a.sizes[-1]):
        return unrolled.substitute(a, b, lower, adjoint, unit_diagonal)
    op = lapack.Substitution(lower=lower, adjoint=adjoint, unit_diagonal=unit_diagonal)
    return op.apply(a, b)[0]


def reorder(b: SDVariable, order: SDVariable, inverse: bool = False) -> SDVariable:
    """The rows of `b` taken in `order`, or put back from it."""
    if is_tiny(order.sizes[-1]):
        return unrolled.reorder(b, order, inverse)
    if not inverse:
        return looped.rows_of(b, order)
    b = broadcast(b, broadcast_shapes(b.sizes[:-2], order.sizes[:-1]) + b.sizes[-2:])
    blank = filled(0, b.sizes, b.dtype)
    return Scatter(mode="set").apply(blank, b, *looped.batch_places(b), order)[0]


def solve(packed: SDVariable, order: SDVariable, b: SDVariable, adjoint: bool) -> SDVariable:
    """The x with a @ x = b, or with the adjoint of a, from the LU factors of a."""
    x = b if adjoint else reorder(b, order)
    for lower in (not adjoint, adjoint):
        x = substitute(packed, x, lower, adjoint, unit_diagonal=lower)
    return reorder(x, order, inverse=True) if adjoint else x


def diagonal(a: SDVariable) -> SDVariable:
    """The diagonals (..., n) of square matrices."""
    n = a.sizes[-1]
    if is_tiny(n):
        return unrolled.diagonal(a)
    return moveaxis(Gather()(moveaxis(a, (-2, -1), (0, 1)), iota(n), iota(n)), 0, -1)


def has_pivots(a: SDVariable) -> SDVariable:
    """A bool scalar: whether no diagonal has a zero."""
    return unrolled.has_pivots(a) if is_tiny(a.sizes[-1]) else (diagonal(a) != 0).all()
