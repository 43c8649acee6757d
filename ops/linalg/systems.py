"""Triangular factorisations, linear systems and inverses."""

from typing import Any, NamedTuple

import numpy as np

from samediff.errors import LinAlgError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.base.triangles import triangle
from samediff.ops.dispatch import implements
from samediff.ops.linalg import kernels
from samediff.ops.linalg.lapack import SymmetricSubstitution
from samediff.ops.linalg.matrices import (
    adjoint_of,
    by_triangle,
    chain_between,
    chain_left,
    chain_right,
    for_columns,
    hermitian_from_lower,
    identity_matrix,
    keeping_zeros,
    mutual_matmul,
    square,
)
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import checked

__all__ = ["cholesky", "inv", "lu", "matrix_inverse", "solve", "triangular_solve"]


class LUResult(NamedTuple):
    lu: SDVariable
    permutation: SDVariable


@implements(np.linalg.cholesky)
@composite
def cholesky(a: Floating, *, upper: bool = False) -> SDVariable:
    """The lower triangular L with L @ L.conj().mT = a, for positive definite a (..., n, n).

    Only the lower triangle of `a` is read, so only that gets a gradient. With `upper`, the upper
    triangle is read and the result is the adjoint of L.

    >>> np.linalg.cholesky(SameDiff().constant([[4.0, 2.0], [2.0, 10.0]])).eval().tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    a = square(a)
    return _lower_cholesky(a.mT).mT if upper else _lower_cholesky(a)


@composite
def _lower_cholesky(a: SDVariable) -> SDVariable:
    factor = kernels.cholesky(a)
    return _if_regular(factor, factor, "the matrix is not positive definite")


@_lower_cholesky.gradient
def _(g: SDVariable, y: SDVariable, a: SDVariable) -> SDVariable:
    g = triangle(g, lower=True)
    if is_complex(y.dtype) or kernels.is_small(y.sizes[-1]):
        inner = hermitian_from_lower(chain_left(adjoint_of(y), g))
        both = _divide_back(y, adjoint_of(_divide_back(y, inner, lower=True)), lower=True)
    else:
        both = _divide_symmetric(y, g)
    return by_triangle(both, 0.5 * both.real)


@composite
def _divide_symmetric(factor: SDVariable, g: SDVariable) -> SDVariable:
    """The symmetric s for which s @ factor has the lower triangle of the gradient `g`."""
    return keeping_zeros(g.mT, SymmetricSubstitution()(factor.mT, g.mT), (-2, -1))


@_divide_symmetric.gradient
def _(h: SDVariable, s: SDVariable, factor: SDVariable, **_: Any) -> tuple[SDVariable, SDVariable]:
    for _side in range(2):
        h = _divide_back(factor, h, lower=True, adjoint=False).mT
    to_g = triangle(chain_left(factor, by_triangle(h + h.mT, h)), lower=True)
    return -triangle(mutual_matmul(s, to_g, s.ndim), lower=True), to_g


@composite
def triangular_solve(
    a: Floating,
    b: Floating,
    lower: bool = True,
    adjoint: bool = False,
    unit_diagonal: bool = False,
) -> SDVariable:
    """The x with a @ x = b, for triangular a (..., n, n) and b (..., n, k) or (n,).

    Only the `lower` or else the upper triangle is read, and with `unit_diagonal` its diagonal is
    taken to hold ones. With `adjoint`, the system is that of the triangle's conjugate transpose.
    """
    a = square(a)
    a = a if unit_diagonal else _if_regular(a, a)
    return for_columns(a, b, lambda b: _substitute(a, b, lower, adjoint, unit_diagonal))


@composite
def _substitute(
    a: SDVariable,
    b: SDVariable,
    lower: bool,
    adjoint: bool,
    unit_diagonal: bool,
    backward: bool = False,
) -> SDVariable:
    """If `backward`, `b` is a gradient, whose zeros stay zero."""
    x = kernels.substitute(a, b, lower, adjoint, unit_diagonal)
    return keeping_zeros(b, x) if backward else x


@_substitute.gradient
def _(
    g: SDVariable,
    x: SDVariable,
    a: SDVariable,
    b: SDVariable,
    lower: bool,
    adjoint: bool,
    unit_diagonal: bool,
    backward: bool,
) -> tuple[SDVariable, SDVariable]:
    gb = _divide_back(a, g, lower, not adjoint, unit_diagonal)
    ga = triangle(_matrix_gradient(a, x, gb, adjoint), lower)
    return by_triangle(ga, 0, ga) if unit_diagonal else ga, gb


def _divide_back(
    a: SDVariable, g: SDVariable, lower: bool, adjoint: bool = True, unit_diagonal: bool = False
) -> SDVariable:
    """The gradient `g` carried back through a triangular system."""
    return _substitute(a, g, lower, adjoint, unit_diagonal, backward=True)


def divide_by_upper(upper: SDVariable, g: SDVariable, used: SDVariable) -> SDVariable:
    """g @ inv(adjoint_of(upper)), for factors whose `used` columns (..., n) have a gradient.

    A factor's column depends only on those before it, so later ones may have zero pivots.
    """
    idle = used.cumsum(-1, reverse=True)[..., None, :] == 0
    regular = by_triangle(upper, where(idle & (upper == 0), 1, upper), upper)
    return adjoint_of(_divide_back(regular, adjoint_of(g), lower=False, adjoint=False))


@implements(np.linalg.solve)
@composite
def solve(a: Floating, b: Floating, adjoint: bool = False) -> SDVariable:
    """The x with a @ x = b, for invertible a (..., n, n) and b (..., n, k) or (n,).

    With `adjoint`, the system is that of the conjugate transpose of `a`.
    """
    a = square(a)
    packed, order, _ = kernels.lu(a)
    return for_columns(a, b, lambda b: _solve_by_lu(a, b, packed, order, adjoint))


@composite
def _solve_by_lu(
    a: SDVariable, b: SDVariable, packed: SDVariable, order: SDVariable, adjoint: bool
) -> SDVariable:
    """The factors give the value and `a` gets the gradient, so every order shares the factors."""
    return _if_regular(packed, kernels.solve(packed, order, b, adjoint))


@_solve_by_lu.gradient
def _(
    g: SDVariable,
    x: SDVariable,
    a: SDVariable,
    b: SDVariable,
    packed: SDVariable,
    order: SDVariable,
    adjoint: bool,
) -> tuple[SDVariable | None, ...]:
    gb = keeping_zeros(g, _solve_by_lu(a, g, packed, order, not adjoint))
    return _matrix_gradient(a, x, gb, adjoint), gb, None, None


@implements(np.linalg.inv)
@composite
def matrix_inverse(a: Floating) -> SDVariable:
    """The inverses of invertible matrices (..., n, n)."""
    a = square(a)
    packed, order, _ = kernels.lu(a)
    return inverse_by_lu(a, _if_regular(packed, packed), order)


inv = matrix_inverse


@composite
def _inverse_by_lu(a: SDVariable, packed: SDVariable, order: SDVariable) -> SDVariable:
    return kernels.solve(packed, order, identity_matrix(a.sizes[-1], a.dtype), adjoint=False)


@_inverse_by_lu.gradient
def _(g: SDVariable, y: SDVariable, **_: Any) -> tuple[SDVariable | None, ...]:
    return -chain_between(adjoint_of(y), g, adjoint_of(y)), None, None


inverse_by_lu = _inverse_by_lu


@composite
def lu(a: Floating) -> LUResult:
    """The factors of a[permutation] = L @ U for a (..., n, n), by partial pivoting.

    `lu` (..., n, n) holds U, and L without its unit diagonal. `permutation` is int64 (..., n).
    """
    packed, order, _ = kernels.lu(square(a))
    return LUResult(packed, order)


@lu.gradient
def _(g: LUResult, y: LUResult, a: SDVariable) -> SDVariable:
    lower, upper = by_triangle(y.lu, 1), triangle(y.lu, lower=False)
    from_lower = chain_left(adjoint_of(lower), by_triangle(g.lu, 0))
    from_upper = chain_right(triangle(g.lu, lower=False), adjoint_of(upper))
    inner = by_triangle(from_lower, from_upper, from_upper)
    inner = _divide_back(y.lu, inner, lower=True, unit_diagonal=True)
    inner = divide_by_upper(y.lu, inner, g.lu.any(-2))
    return kernels.reorder(inner, y.permutation, inverse=True)


def _if_regular(
    factor: SDVariable, x: SDVariable, reason: str = "the matrix is singular"
) -> SDVariable:
    """`x`, unless the diagonal of `factor` has a zero. NaN passes, and shows in the results."""
    return checked(x, kernels.has_pivots(factor), LinAlgError, reason)


def _matrix_gradient(a: SDVariable, x: SDVariable, gb: SDVariable, adjoint: bool) -> SDVariable:
    """The gradient of a system's matrix, from the solution and the right-hand side's gradient."""
    ga = -mutual_matmul(gb, adjoint_of(x), a.ndim)
    return adjoint_of(ga) if adjoint else ga
